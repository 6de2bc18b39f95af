"""A job's spec is read as Ruby reads it, wherever it comes from."""

import json
import subprocess

from director.artifacts.releases import open_release
from planners.manifests.job_specs import load_job_spec
from planners.manifests.release_specs import read_release_folder
from planners.manifests.sources import ReleaseRef
from tests.support.environment import require_program
from tests.support.sim_director import write_release

SCALARS = """\
y n Y N yes No oN oFF tRuE nUll ~ 1234e56 1e3 1.0e3 1.5e+3 1. .5 . -.5 1,000.5 089 017 0o17 0x1F 0X1F 0b101 1_000 1__0
1,000 1,2,3 1_ +1 -0 99999999999999999999999 22:22 1:2:3 -1:30 1:30.5 0:80 8080:80 1.2.3 :name ::1 .Inf -.inf 10s"""


def test_unquoted_scalars_mean_what_they_do_to_ruby():
    text = "".join(f"- {scalar}\n" for scalar in SCALARS.split())
    script = "puts JSON.generate(YAML.load(STDIN.read), allow_nan: true)"
    ruby = subprocess.check_output([require_program("ruby"), "-ryaml", "-rjson", "-e", script], input=text, text=True)

    assert json.dumps(load_job_spec(text.encode(), "spec")) == json.dumps(json.loads(ruby))


def test_a_release_folder_is_read_that_way_for_a_deploy_and_offline(tmp_path):
    folder = write_release(tmp_path / "app")
    (folder / "jobs/node/spec").write_text("name: node\nproperties: {n: {default: {y: n, sha: 1234e56}}}")

    built = open_release(str(folder), tmp_path / "scratch").release
    offline = read_release_folder(folder, ReleaseRef("app", "1"))

    assert built.jobs["node"].properties == offline.jobs["node"].properties == {"n": {"y": "n", "sha": "1234e56"}}
