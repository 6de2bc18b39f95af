"""Sends the requests that the `bosh` CLI sent BOSH in a day, and compares the answers' shapes with BOSH's."""

import json
import re
from urllib.parse import quote

from tests.support.operators_day import staged_day

FROM_THE_AGENT = {"processes", "vitals"}
"""The director passes these on as they are."""
EVENT_KEYS = [{"stage", "tags", "total", "task", "index", "state", "progress"}, {"error"}, {"type", "message"}]


def differences(ours, theirs, path=""):
    """Keys that only BOSH has, and values of another type. Null and an empty list fit anything."""
    if isinstance(theirs, dict) and isinstance(ours, dict):
        for key in theirs.keys() - FROM_THE_AGENT:
            yield from differences(ours[key], theirs[key], f"{path}/{key}") if key in ours else [f"{path}/{key}"]
    elif isinstance(theirs, list) and isinstance(ours, list):
        if ours and theirs:
            yield from min(([*differences(one, theirs[0], f"{path}/[]")] for one in ours), key=len)
    elif None not in (ours, theirs) and type(ours) is not type(theirs):
        yield f"{path} is {type(ours).__name__}, not {type(theirs).__name__}"


class Replay:
    def __init__(self, day):
        self.day, self.differences = day, set()
        self._context = self._problems = self._blob = None

    def perform(self, step):
        ended = None
        for request, recorded in step.exchanges:
            if not (ended and re.match(r"/tasks/\d+", request["path"])):
                response = self._send(step, request)
                if not self._is_excused(request, response):
                    assert response.status_code == recorded["status"], (step.name, request["path"], response.text)
                if "json" in recorded and response.is_success:
                    self._compare(request["path"], response.json(), recorded["json"])
                ended = self._remember(request["path"], response) or ended
        if ended:
            self._compare_task(step, ended)

    def _send(self, step, request):
        day, server = self.day, self.day.server
        path = re.sub(r"(/tasks?/|task=)(\d+)", lambda m: m[1] + day.our_task(m[2]), day.ours(request["path"]))
        path = re.sub("context=[^&]*", f"context={quote(json.dumps(self._context))}", path)
        path = re.sub("/resources/.*", f"/resources/{self._blob}", path)
        body = json.dumps(request["json"]) if "json" in request else day.ours(request.get("body", ""))
        if body.startswith("<binary"):
            body = day.release if path.startswith("/releases") else day.stemcell
        elif path.endswith("/problems") and body:
            body = json.dumps({"resolutions": {problem["id"]: "recreate_vm" for problem in self._problems}})
        headers = dict(request["headers"])
        client = server.admin if headers.pop("Authorization", None) else server.anonymous
        if step.name == "bad-password" and client is server.admin:
            client = server.client("admin", "wrong")
        return client.request(request["method"], path, content=body, headers=headers)

    def _is_excused(self, request, response):
        """How much output there is, and whether an errand left logs, depends on the cloud."""
        if "/output" in request["path"]:
            return response.status_code in (200, 206, 416)
        return request["path"].startswith("/resources") and self._blob is None

    def _remember(self, path, response):
        if re.match("/deployments/.*/diff", path):
            self._context = response.json()["context"]
        elif path.endswith("/problems") and response.is_success:
            self._problems = response.json()
        elif response.is_redirect:
            ended = self.day.admin.follow(response, state=None)
            logs = [result["logs"]["blobstore_id"] for result in ended.results if "logs" in result]
            self._blob = logs[0] if logs else ended.document["result"]
            return ended
        return None

    def _compare_task(self, step, ended):
        def answers(ending):
            return [answer for request, answer in step.exchanges if request["path"] == f"/tasks/{step.task}{ending}"]

        last = answers("")[-1]["json"]
        assert ended.document["state"] == last["state"], (step.name, ended.error)
        self._compare("/tasks/N", ended.document, last)
        for answer in answers("/output?type=result"):
            lines = answer.get("body", "").splitlines()
            theirs = [answer["json"]] if "json" in answer else [json.loads(line) for line in lines]
            assert len(ended.results) >= len(theirs), step.name
            self._compare("result", ended.results, theirs)
        for event in ended.events:
            assert type(event["time"]) is int
            assert event.keys() - {"time", "data"} in EVENT_KEYS, event

    def _compare(self, path, ours, theirs):
        self.differences |= {f"{path.partition('?')[0]}: {difference}" for difference in differences(ours, theirs)}


def test_the_recorded_requests_get_the_statuses_shapes_and_task_states_that_bosh_gave(tmp_path):
    with staged_day(tmp_path, "sim") as day:
        replay = Replay(day)

        day.run(replay.perform)

    assert replay.differences == set()
