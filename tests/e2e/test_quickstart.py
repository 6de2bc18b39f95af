"""The quick start's whole life on real processes: from this checkout, and from an installed package."""

import shutil
import subprocess
import sys
from contextlib import suppress

import pytest

from tests.support.environment import ROOT, require_program
from tests.support.loopback import http, processes_of
from tests.support.quickstart import GREETING, STORE, WEB, quickstart_in


def live_through_everything(quickstart):
    command = quickstart.command
    quickstart.deploy()
    assert quickstart.everywhere("/") == [f"Hello from web/{n} in {az}\n" for n, az in enumerate(["z1", "z2", "z1"])]
    http(f"{quickstart.urls()[0]}/values/colour", b"teal", "PUT")

    first, processes = quickstart.instances(), processes_of(command.state)
    assert "no changes" in quickstart.deploy().out
    assert (quickstart.instances(), processes_of(command.state)) == (first, processes)

    urls, rolling = quickstart.urls(), command.start(*quickstart.arguments({GREETING: "Howdy"}))
    greetings = []
    while rolling.poll() is None:
        greetings.append(greetings_of(urls))
    assert rolling.returncode == 0, rolling.communicate()
    assert all(greetings), "for a moment no instance answered"
    assert {"Hello", "Howdy"} in greetings
    assert (greetings_of(urls), quickstart.instances()) == ({"Howdy"}, first)

    quickstart.deploy({f"{WEB}/instances": 4})
    assert quickstart.everywhere("/values/colour") == ["teal"] * 4
    quickstart.deploy({f"{WEB}/instances": 2})
    assert quickstart.everywhere("/values/colour") == ["teal"] * 2

    command("recreate")
    assert all(row["vm_cid"] != first[name]["vm_cid"] for name, row in quickstart.instances().items())
    quickstart.deploy({f"{STORE}/persistent_disk": 128})
    store = quickstart.instances()["store/0"]
    assert (store["disk_mb"], store["disk_cid"] != first["store/0"]["disk_cid"]) == (128, True)
    assert quickstart.everywhere("/values/colour") == ["teal"] * 2
    assert "exit code 0" in command("run-errand", "smoke-test").out

    command("delete-deployment")
    quickstart.assert_nothing_is_left()
    assert len(command.json("disks", "--orphaned")) == 2


def greetings_of(urls):
    found = set()
    for url in urls:
        with suppress(OSError):
            found.add(http(url).split()[0])
    return found


def test_the_quick_start_keeps_its_data_through_everything(tmp_path):
    with quickstart_in(tmp_path) as quickstart:
        live_through_everything(quickstart)


@pytest.mark.timeout(600)
def test_so_does_a_wheel_that_is_built_from_a_git_url(tmp_path):
    """It has only the dependencies that it declares, and neither Ruby nor bubblewrap on its PATH."""

    def run(*command):
        done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, check=False)
        assert done.returncode == 0, done.stderr

    git, source, pip = require_program("git"), tmp_path / "source", [sys.executable, "-m", "pip"]
    for name in ("director", "models", "planners"):
        shutil.copytree(ROOT / name, source / name)
    for name in ("pyproject.toml", "README.md", ".gitignore"):
        shutil.copy(ROOT / name, source)
    run(git, "init", source)
    run(git, "-C", source, "add", ".")
    run(git, "-C", source, "-c", "user.name=test", "-c", "user.email=test@localhost", "commit", "-m", "Test")
    run(*pip, "wheel", "--no-deps", "--no-build-isolation", f"git+{source.as_uri()}")
    shutil.rmtree(source)
    run(sys.executable, "-m", "venv", "--without-pip", "venv")
    run(*pip, "--python", "venv/bin/python", "install", "-c", ROOT / "constraints.txt", *tmp_path.glob("*.whl"))
    [installed] = tmp_path.glob("venv/lib/*/site-packages")
    for file in (ROOT / "director/server/dashboard").glob("[st]*/*"):
        assert (installed / file.relative_to(ROOT)).exists()
    run("venv/bin/python", "-c", "import director.server.dashboard.loopback")  # It needs no extra.

    (tmp_path / "bin").mkdir()
    for name in ("sh", "bash", "cat", "cp", "mkdir", "env"):
        (tmp_path / "bin" / name).symlink_to(require_program(name))
    (tmp_path / "another folder").mkdir()
    with quickstart_in(tmp_path / "another folder", program=tmp_path / "venv/bin/director") as quickstart:
        quickstart.command.environment["PATH"] = str(tmp_path / "bin")
        live_through_everything(quickstart)
