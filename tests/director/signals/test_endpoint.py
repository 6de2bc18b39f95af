import json
import socket
import subprocess
from concurrent.futures import ThreadPoolExecutor
from threading import Barrier
from urllib.parse import urlsplit

import pytest

from director import Options
from director.signals.bodies import MAX_BODY_BYTES
from director.signals.endpoint import listening
from director.workspace import Workspace
from tests.support.environment import require_program
from tests.support.postgres import free_port
from tests.support.sim_director import manifest
from tests.support.stacks import WAITING, Stack, gated, post

CLOUDFORMATION = {"Status": "SUCCESS", "Reason": "Configuration Complete", "UniqueId": "i-1", "Data": "all done"}


class Handle:
    def __init__(self, stack):
        self._stack = stack
        self._earlier = {signal.id for signal in stack.condition().signals}
        self.url, self.curl_cli = stack.condition().url, stack.condition().curl_cli
        self.other_url = stack.condition("other").url

    @property
    def signals(self):
        return [signal for signal in self._stack.condition().signals if signal.id not in self._earlier]


@pytest.fixture(scope="module")
def served(tmp_path_factory):
    stack = Stack(tmp_path_factory.mktemp("endpoint"))
    stack.failure(manifest(wait_conditions=[{"name": name, "timeout": 0.01} for name in ("ready", "other")]))
    workspace = Workspace(stack.state, None, None, Options())
    with stack.director, listening(workspace):
        yield stack
    workspace.close()


@pytest.fixture
def handle(served):
    return Handle(served)


def curl(*arguments):
    command = [require_program("curl"), "-s", "--noproxy", "*", "-o", "/dev/null", "-w", "%{http_code}", *arguments]
    return int(subprocess.run(command, capture_output=True, check=True).stdout)


def test_curl_cli_takes_a_body_or_none(handle):
    require_program("curl")
    body = json.dumps({"status": "FAILURE", "reason": "no disk", "data": {"free": 0}, "id": 7})
    script = f"export no_proxy='*'; {handle.curl_cli} && {handle.curl_cli} --data-binary '{body}'"

    subprocess.run(["sh", "-c", script], check=True, capture_output=True)

    bare, full = handle.signals
    assert (bare.success, bare.data) == (True, None)
    assert (full.id, full.success, full.reason, full.data) == ("7", False, "no disk", {"free": 0})


@pytest.mark.parametrize(
    "flags",
    [[], ["-H", "Content-Type: text/plain"], ["-H", "Transfer-Encoding: chunked"], ["-H", "Expect: 100-continue"]],
    ids=["form type", "text", "chunked", "expect"],
)
def test_a_failure_is_read_whatever_its_type_and_despite_leading_space(handle, flags):
    assert curl(*flags, "--data-binary", ' \n{"status": "FAILURE"}', handle.url) == 200
    assert [signal.success for signal in handle.signals] == [False]


@pytest.mark.parametrize("header", ["Content-Type:", "Content-Type;"], ids=["heat-cfntools", "aws-cfn-bootstrap"])
def test_cfn_signal_puts_its_body_with_no_content_type_or_an_empty_one(handle, header):
    body = CLOUDFORMATION | {"UniqueId": header}

    assert curl("-X", "PUT", "-H", header, "--data-binary", json.dumps(body), handle.url) == 200

    [signal] = handle.signals
    assert (signal.id, signal.success, signal.reason, signal.data) == (header, True, body["Reason"], "all done")


def test_a_cloudformation_failure_may_have_an_empty_reason_and_data(handle):
    assert post(handle.url, {"Status": "FAILURE", "Reason": "", "Data": "", "UniqueId": "00000"}, "PUT") == 200
    assert [(signal.id, signal.success) for signal in handle.signals] == [("00000", False)]


@pytest.mark.parametrize(
    "body",
    [
        b"{",
        b" ",
        b"FAILURE",
        b"status=FAILURE",
        b"[]",
        b"null",
        b"\xff\xfe\xfd",
        b'{"status": "FAILURE", "status": "SUCCESS"}',
        b'{"data": NaN}',
        b'{"data": 1e999}',
        b'{"reason": "\\ud800"}',
        pytest.param(b'{"data": ' + b"[" * 200 + b"]" * 200 + b"}", id="deep"),
        pytest.param(b"[" * 100_000, id="bottomless"),
        {"status": "failure"},
        {"status": None},
        {"state": "FAILURE"},
        {"Status": "FAILURE"},
        CLOUDFORMATION | {"status": "FAILURE"},
        {"id": "two\nlines"},
    ],
)
def test_a_body_that_cannot_be_read_gets_a_400_and_is_not_stored(handle, body):
    assert post(handle.url, body) == 400
    assert handle.signals == []


def test_a_body_that_is_cut_short_is_not_taken_for_an_empty_one(handle):
    parts = urlsplit(handle.url)
    with socket.create_connection((parts.hostname, parts.port)) as connection:
        head = f"POST {parts.path}?{parts.query} HTTP/1.1\r\nHost: {parts.netloc}\r\nContent-Length: 21\r\n\r\n"
        connection.sendall(head.encode())
        connection.shutdown(socket.SHUT_WR)

        assert " 200 " not in connection.makefile().read()
    assert handle.signals == []


def test_an_altered_url_gets_a_403(handle):
    address, signature = handle.url.split("?")
    altered = [
        handle.url[:-1] + ("0" if handle.url[-1] != "0" else "1"),
        handle.url[:-1],
        f"{address}?",
        f"{address}?signature=%C3%A9",
        handle.url.replace("/demo/", "/demo2/"),
        f"{handle.other_url.split('?')[0]}?{signature}",
    ]

    assert [post(url) for url in altered] == [403] * len(altered)
    assert handle.signals == []


@pytest.mark.parametrize("framed", [bytes, lambda body: iter([body[:9], body[9:]])], ids=["length", "chunked"])
def test_a_body_may_have_a_mebibyte_and_no_more(handle, framed):
    assert post(handle.url, framed(b"{}".ljust(MAX_BODY_BYTES + 1))) == 413
    assert handle.signals == []
    assert post(handle.url, framed(b"{}".ljust(MAX_BODY_BYTES))) == 200


def test_opening_the_url_signals_nothing(handle):
    assert post(handle.url, method="GET") == 405
    assert handle.signals == []


def test_ids_are_compared_as_text_and_a_generated_one_replaces_none(handle):
    for body in ({"id": 2, "data": "first"}, {"id": "2", "data": "second"}, {}):
        post(handle.url, body)

    assert [signal.data for signal in handle.signals] == ["second", None]


def test_o4_signals_without_ids_that_arrive_at_the_same_moment_all_count(tmp_path, database):
    stack, senders = Stack(tmp_path, database), 40
    barrier = Barrier(senders)

    def send(url):
        barrier.wait()
        return post(url)

    def send_all():
        with ThreadPoolExecutor(senders) as pool:
            assert set(pool.map(send, [stack.condition().url] * senders)) == {200}

    with stack.director:
        stack.when(WAITING, "ready", send_all)
        stack.deploy(gated(count=senders))

        assert len(stack.condition().signals) == senders


def test_the_address_is_loopback_until_it_is_set_and_is_then_remembered(stack):
    stack.deploy(gated(), {})
    assert stack.condition().url.startswith("http://127.0.0.1:")
    address = f"127.0.0.2:{free_port()}"

    with stack.another(signal_address=address) as director:
        director.deploy(gated())
    stack.deploy(gated("v2"), {})

    assert stack.condition().url.startswith(f"http://{address}/")


def test_a_port_is_shared_with_runs_of_the_same_state_and_of_no_other(served, tmp_path):
    address = urlsplit(served.condition().url).netloc
    other = Stack(tmp_path, signal_address=address)

    with other.director:
        assert "another state's director listens there" in str(other.failure(gated()))
        assert other.director.deployments() == []
    served.signal_at(WAITING, "go", {}, condition="go")
    served.deploy(manifest(name="beside", wait_conditions=[{"name": "go", "timeout": 60}]))
    assert served.condition("go").status == "met"


def test_an_address_that_no_sender_could_use_is_refused(tmp_path):
    stack = Stack(tmp_path, signal_address="127.0.0.1")

    with stack.director:
        assert "--signal-address cannot be '127.0.0.1'" in str(stack.failure(gated()))


def test_a_port_that_is_taken_fails_the_deploy_before_anything_changes(tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        stack = Stack(tmp_path, signal_address=f"127.0.0.1:{taken.getsockname()[1]}")
        with stack.director:
            assert "--signal-address" in str(stack.failure(gated()))
            assert stack.director.deployments() == []
