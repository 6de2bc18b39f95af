"""Manifests with dependencies, and a way to act at an exact moment of a deploy."""

import http.client
import json
from urllib.parse import urlsplit

import pytest

from director import DirectorError, Operator
from director.clouds.local.defaults import DEFAULT_CLOUD_CONFIG
from planners import plan_deploy, state_after
from tests.support.sim_director import SimDirector, group, manifest

WAITING = "Waiting for"
UPDATING = "Updating instance"


def greeter(name, greeting="v1", instances=1, **more):
    return group(name, instances, properties={"greeting": greeting}, **more)


def gated(greeting="v1", instances=1, update=None, **condition):
    """`dns`, then the condition `ready`, then `portal`."""
    return manifest(
        greeter("dns", greeting, instances),
        greeter("portal", greeting, depends_on=["ready"]),
        wait_conditions=[{"name": "ready", "depends_on": ["dns"], "timeout": 0.01} | condition],
        update=update,
    )


def nested(name, *groups, entry=None, **more):
    """An entry of `deployments`, with its manifest inline."""
    return {"name": name, "manifest": manifest(*groups, **more), **(entry or {})}


def planned(document, after=None, **options):
    """Offline, on top of the plan `after`."""
    return plan_deploy(document, cloud_config=DEFAULT_CLOUD_CONFIG, state=after and state_after(after), **options)


def post(url, body=b"", method="POST", headers=None):
    """The status of the answer. No header is added but Host and the body's length."""
    parts = urlsplit(url)
    connection = http.client.HTTPConnection(parts.netloc, timeout=60)
    try:
        data = json.dumps(body) if isinstance(body, dict) else body
        connection.request(method, f"{parts.path}?{parts.query}", data, headers or {})
        return connection.getresponse().status
    finally:
        connection.close()


def overlap(calls):
    """The most calls that were under way at one moment."""
    return max(sum(other["start"] <= call["start"] < other["end"] for other in calls) for call in calls)


class Stack(SimDirector):
    """A sim director whose deploys stand still while a cue runs, so that no test needs to race one."""

    def __init__(self, folder, database=None, **options):
        self._cues = []
        self.operator = Operator(progress=self._run_cue)
        super().__init__(folder, database, self.operator, **options)

    def when(self, stage, subject, action):
        """Call `action` once, as the next such step begins."""
        self._cues.append((stage, subject, action))

    def signal_at(self, stage, subject, *bodies, condition="ready"):
        def send():
            assert [post(self.condition(condition).url, body) for body in bodies] == [200] * len(bodies)

        self.when(stage, subject, send)

    def deploy(self, document, *signals, **options):
        """`signals` are sent to `ready` as its wait begins."""
        if signals:
            self.signal_at(WAITING, "ready", *signals)
        return self.director.deploy(document, **options)

    def failure(self, document, *signals, **options):
        with pytest.raises(DirectorError) as caught:
            self.deploy(document, *signals, **options)
        return caught.value

    def condition(self, name="ready"):
        return next(condition for condition in self.director.wait_conditions() if condition.name == name)

    def started(self):
        """The instances started since the cloud's calls were last asked for; nested ones with their deployment."""
        return [f"{call['deployment']}/{call['instance']}".removeprefix("demo/") for call in self.new_calls("start")]

    def _run_cue(self, progress):
        step = progress.stage, progress.subject.removesuffix(" (canary)")
        if progress.state == "started" and (cue := next((cue for cue in self._cues if cue[:2] == step), None)):
            self._cues.remove(cue)
            cue[2]()


@pytest.fixture
def stack(tmp_path):
    stack = Stack(tmp_path)
    with stack.director:
        yield stack
