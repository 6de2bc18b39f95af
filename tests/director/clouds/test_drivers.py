import subprocess
import sys

import yaml

from director.clouds.drivers import CLOUDS
from director.workspace import BUILT_IN_CLOUDS
from tests.support.environment import ROOT


def test_every_cloud_that_a_state_accepts_by_name_has_a_driver():
    assert set(CLOUDS) == set(BUILT_IN_CLOUDS)


def test_traits_are_read_without_importing_a_driver():
    script = "import sys, director.clouds.drivers; print(*sys.modules)"
    modules = subprocess.check_output([sys.executable, "-c", script], cwd=ROOT, text=True).split()

    assert not {f"director.clouds.{name}" for name in ("local.cpi", "container", "sim", "cpi")} & set(modules)


def test_the_container_clouds_default_config_has_private_ranges_and_no_loopback_address():
    text = CLOUDS["container"][0].default_cloud_config

    first_ranges = [network["subnets"][0]["range"] for network in yaml.safe_load(text)["networks"]]
    assert first_ranges == ["10.244.1.0/24", "10.245.1.0/24"]
    assert "127." not in text
