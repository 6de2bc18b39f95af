"""A folder in which an operator has written files, and runs `director` on the sim cloud."""

import yaml

from director import Director
from director.clouds.local.defaults import DEFAULT_CLOUD_CONFIG
from director.clouds.sim import SimRecords
from tests.support.command_line import Command
from tests.support.sim_director import JOBS, write_release


class SimCli(Command):
    """`specs/` serves offline plans, with `cloud.yml`. The release in it is uploaded, unless `uploads` is off."""

    def __init__(self, folder, jobs=JOBS, uploads=True):
        super().__init__(folder, "--cloud", "sim", "-n")
        self.cloud = SimRecords(self.state / "sim")
        self.write("cloud.yml", DEFAULT_CLOUD_CONFIG)
        release = write_release(folder / "specs/app", jobs)
        if uploads:
            with Director(self.state, cloud="sim") as director:
                director.upload_release(release)

    def write(self, name, content):
        if not isinstance(content, str | bytes):
            content = yaml.safe_dump(content, sort_keys=False, allow_unicode=True)
        (self.folder / name).write_bytes(content.encode() if isinstance(content, str) else content)
        return name

    def deploy(self, manifest, *flags, status=0):
        return self.json("deploy", self.write("manifest.yml", manifest), *flags, status=status)

    def plan(self, manifest, *flags, status=0):
        return self.json("plan", self.write("manifest.yml", manifest), *flags, status=status)

    def plan_text(self, manifest, *flags):
        return self("plan", self.write("manifest.yml", manifest), *flags).out

    def files(self):
        """The content of every file of the state."""
        return {path: path.read_bytes() for path in self.state.rglob("*") if path.is_file()}


def actions(plan):
    return {
        f"{each['group']}/{each['index']}": each["action"] for each in plan["instances"] if each["action"] != "keep"
    }
