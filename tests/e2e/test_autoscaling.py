"""Debian's Alertmanager scales real web servers behind proxies, through `director serve`."""

import json
import subprocess
import threading
from contextlib import contextmanager, suppress
from datetime import UTC, datetime
from urllib.request import ProxyHandler, Request, build_opener

from director import Director
from tests.support.command_line import Command
from tests.support.cpi_clouds import free_address
from tests.support.environment import ROOT, require_program
from tests.support.loopback import deleting_everything, http, own_cloud_config
from tests.support.serving import serving
from tests.support.waiting import eventually

NO_COOLDOWN = [{"type": "replace", "path": "/instance_groups/name=web/scaling/cooldown", "value": 0}]


class Alertmanager:
    """Sends an alert whose name is a policy's to that policy, and also sends its end."""

    def __init__(self, address):
        self._url = f"http://{address}"

    def alert(self, name, **more):
        body = json.dumps([{"labels": {"alertname": name}, **more}]).encode()
        request = Request(f"{self._url}/api/v2/alerts", body, {"Content-Type": "application/json"})
        build_opener(ProxyHandler({})).open(request, timeout=10).close()

    def metric(self, name):
        """Its count for webhooks, or None until it listens."""
        with suppress(OSError):
            lines = (line for line in http(f"{self._url}/metrics").splitlines() if 'integration="webhook"' in line)
            return sum(float(line.split()[-1]) for line in lines if line.startswith(f"alertmanager_{name}{{"))
        return None


@contextmanager
def alertmanager(program, folder, policies):
    route = {"group_by": ["alertname"], "group_wait": "0s", "group_interval": "200ms", "receiver": "nobody"}
    route["routes"] = [{"matchers": [f"alertname={each['name']}"], "receiver": each["name"]} for each in policies]
    receivers = [{"name": each["name"], "webhook_configs": [{"url": each["url"]}]} for each in policies]
    (folder / "alertmanager.yml").write_text(
        json.dumps({"route": route, "receivers": [{"name": "nobody"}, *receivers]})
    )
    address = free_address()
    flags = [f"--config.file={folder}/alertmanager.yml", f"--storage.path={folder}/alerts"]
    flags += [f"--web.listen-address={address}", f"--web.external-url=http://{address}", "--cluster.listen-address="]
    with subprocess.Popen([program, *flags], env={}) as process:
        try:
            running = Alertmanager(address)
            eventually(lambda: running.metric("notifications_total") is not None)
            yield running
        finally:
            process.kill()


@contextmanager
def traffic(proxies):
    """Yields the answers to a stream of requests, each sent once to the next proxy whose /health passes."""
    answers, stop = [], threading.Event()

    def is_healthy(proxy):
        with suppress(OSError):
            return http(f"{proxy}/health")
        return False

    def send():
        while not stop.wait(0.02):
            proxies.reverse()
            try:
                answers.append(http(next(filter(is_healthy, proxies))).strip())
            except (OSError, StopIteration) as error:
                answers.append(f"failed: {error!r}")

    thread = threading.Thread(target=send)
    thread.start()
    try:
        yield answers
    finally:
        stop.set()
        thread.join()


def test_alerts_scale_a_group_up_and_down_with_no_failed_request_and_their_end_changes_nothing(tmp_path):
    program, command = require_program("prometheus-alertmanager"), Command(tmp_path, "-n")
    (tmp_path / "ops.yml").write_text(json.dumps(NO_COOLDOWN))
    manifest = ROOT / "fixtures/autoscaling/manifest.yml"
    with deleting_everything(command.state), serving(command), Director(command.state) as director:
        command("deploy", manifest, "-o", "ops.yml", "--cloud-config", own_cloud_config(tmp_path))
        proxies = [f"http://{i.ips['default']}:8000" for i in director.instances("shop") if i.group == "proxy"]

        def resizes():
            return [(task.description, task.state) for task in director.tasks() if task.user == "autoscaler"]

        def answering():
            seen = len(answers)
            eventually(lambda: len(answers) > seen + 8)
            return set(answers[seen:])

        with alertmanager(program, tmp_path, command.json("scaling-policies")) as alerts, traffic(proxies) as answers:
            up, down = (("scale web by policy " + name, "done") for name in ("up", "down"))
            alerts.alert("up")
            eventually(lambda: resizes() == [up])
            assert answering() == {"web/0", "web/1"}

            alerts.alert("up", endsAt=datetime.now(UTC).isoformat())
            eventually(lambda: alerts.metric("notification_latency_seconds_count") == 2)
            assert resizes() == [up]

            alerts.alert("down")
            eventually(lambda: resizes() == [down, up])
            assert answering() == {"web/0"}
            assert alerts.metric("notification_requests_failed_total") == 0

        assert set(answers) == {"web/0", "web/1"}
        assert [instance.name for instance in director.instances("shop")] == ["proxy/0", "proxy/1", "web/0"]
