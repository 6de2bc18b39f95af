"""`ssh`, `port-forward`, `logs --follow` and a deploy's last lines, on the local cloud."""

import os
import select
import signal
import socket
import termios
from contextlib import contextmanager

import pytest

from director.cli.commands.access import reach_lines
from director.operations.vm_access.access import Endpoints, listening_ports
from tests.support.command_line import Command
from tests.support.environment import ROOT
from tests.support.local_vms import refuse_bubblewrap
from tests.support.loopback import http
from tests.support.quickstart import WEB, quickstart_in


@pytest.fixture(scope="module", params=["plain", "default"])
def quickstart(request, tmp_path_factory):
    folder = tmp_path_factory.mktemp("access")
    with pytest.MonkeyPatch.context() as monkeypatch:
        if request.param == "plain":
            refuse_bubblewrap(folder / "bin", monkeypatch)
        with quickstart_in(folder, own_process=True) as quickstart:
            quickstart.deployed = quickstart.deploy({f"{WEB}/instances": 2}).out
            yield quickstart


@contextmanager
def running(quickstart, *arguments, **options):
    with quickstart.command.start(*arguments, **options) as process:
        try:
            yield process
        finally:
            process.kill()


def read_until(descriptor, wanted):
    seen = b""
    while wanted not in seen:
        assert select.select([descriptor], [], [], 30)[0], seen
        seen += (chunk := os.read(descriptor, 4096))
        assert chunk, seen
    return seen.decode()


def test_a_deploy_ends_with_addresses_ports_and_a_command_that_works(quickstart):
    lines = [line.split() for line in quickstart.deployed.partition("To reach 'quickstart':\n")[2].splitlines()]
    assert http(f"http://{dict(lines[:-1])['web/1']}").startswith("Hello from web/1")
    assert lines[-1] == ["A", "shell", "director", "-d", "quickstart", "ssh", "store/0"]


def test_a_command_has_its_own_streams_and_status(quickstart):
    outcome = quickstart.command("ssh", "web/1", "-c", "tr a-z A-Z; echo oh >&2; exit 42", stdin="a\nb", status=42)
    assert (outcome.out, outcome.err) == ("A\nB", "oh\n")
    quickstart.command("ssh", "web/1", "-c", "kill -9 $$", status=137)


def test_a_shell_sees_what_the_jobs_see(quickstart, monkeypatch):
    monkeypatch.setitem(quickstart.command.environment, "OPERATORS_TOKEN", "secret")
    script = 'ls "$VCAP_ROOT/jobs"; kill -0 $(cat sys/run/store/store.pid) && echo "alive$OPERATORS_TOKEN"'
    assert quickstart.command("ssh", "store", stdin=script).out == "store\nalive\n"


def test_a_shell_gets_a_terminal_of_its_own_with_job_control(quickstart):
    ours, theirs = os.openpty()
    termios.tcsetwinsize(ours, (31, 97))
    modes = termios.tcgetattr(theirs)
    with running(quickstart, "ssh", "web/0", stdin=theirs, stdout=theirs, stderr=theirs) as process:
        os.write(ours, b"stty size; stat -Lc tty=%t:%T /dev/stdin; sh -c 'echo $((6 * 7))!; exec sleep 600'\n")
        seen = read_until(ours, b"42!")
        device = os.fstat(theirs).st_rdev
        assert "31 97" in seen
        assert f"tty={os.major(device):x}:{os.minor(device):x}\r" not in seen
        assert "job control" not in seen
        os.write(ours, b"\x03")
        read_until(ours, b"^C")
        os.write(ours, b"exit 7\n")
        assert process.wait(30) == 7
    assert termios.tcgetattr(theirs) == modes
    os.close(ours), os.close(theirs)


def test_ending_ssh_ends_its_command(quickstart):
    with running(quickstart, "ssh", "web/0", "-c", "echo begun; exec sleep 600") as process:
        assert process.stdout.readline() == "begun\n"
        process.terminate()
        assert (process.communicate(timeout=30)[0], process.returncode) == ("", 128 + signal.SIGTERM)


def test_a_forwarded_port_and_followed_logs_outlive_a_recreate(quickstart):
    with (
        running(quickstart, "port-forward", "web/1", "0:8080") as forwarder,
        running(quickstart, "logs", "web/1", "--follow", "--job", "mine") as follower,
    ):
        url = f"http://{forwarder.stderr.readline().split()[1]}"
        assert url.startswith("http://127.0.0.1:")
        for word in ("before", "after"):
            assert http(url).startswith("Hello from web/1")
            quickstart.command("ssh", "web/1", "-c", f"mkdir sys/log/mine; echo {word} > sys/log/mine/a.log")
            assert follower.stdout.readline() == f"web/1 mine/a.log | {word}\n"
            if word == "before":
                quickstart.command("recreate", "web/1")
        for process in (forwarder, follower):
            process.terminate()
            assert process.wait(30) == 0


def test_a_log_filter_matches_in_any_folder_or_says_that_nothing_did(quickstart):
    logs = "logs", "web/0", "--num", "1", "--only"
    quickstart.command("ssh", "web/0", "-c", "echo oops > sys/log/web/my.stderr.log")
    assert "web/my.stderr.log <==\noops" in quickstart.command(*logs, "*stderr*").out
    assert "No log that has any lines matches '*nope*'" in quickstart.command(*logs, "*nope*").err


def test_followed_logs_start_with_the_last_lines_and_survive_rotation(quickstart):
    def on_vm(command):
        quickstart.command("ssh", "web/0", "-c", f'mkdir -p sys/log/odd; cd sys/log/odd; log="it\'s a.log"; {command}')

    def next_line():
        return follower.stdout.readline().removeprefix("web/0 odd/it's a.log | ")

    on_vm('seq 5000 > "$log"; printf half >> "$log"')
    with running(quickstart, "logs", "web", "-f", "--num", "2", "--only", "odd") as follower:
        assert [next_line(), next_line()] == ["4999\n", "5000\n"]
        on_vm("printf ' and\\033half\\n' >> \"$log\"")
        assert next_line() == "half and half\n"
        on_vm('echo emptied > "$log"')
        assert next_line() == "emptied\n"
        on_vm('mv "$log" old; echo rotated > "$log"')
        assert next_line() == "rotated\n"


def test_a_closed_port_is_reported_and_forwarding_goes_on(quickstart):
    with running(quickstart, "port-forward", "web/0", "0:9") as forwarder:
        port = int(forwarder.stderr.readline().split()[1].partition(":")[2])
        for _ in range(2):
            with socket.create_connection(("127.0.0.1", port)) as client:
                assert client.recv(1) == b""
            assert forwarder.stderr.readline() == "cannot connect to port 9 of web/0: Connection refused\n"
        assert "already in use" in quickstart.command("port-forward", "web/0", f"{port}:80", status=1).err


@pytest.mark.parametrize(
    ("arguments", "status", "message"),
    [
        (["ssh", "web"], 2, "web has 2 instances\n  fix: name one, like web/0"),
        (["ssh", "web/7"], 1, "there is no instance 'web/7'"),
        (["port-forward", "web/0", "8080"], 2, "is not LOCAL:REMOTE"),
        (["port-forward", "web/0", "1:70000"], 2, "is not LOCAL:REMOTE"),
    ],
)
def test_bad_targets_and_ports_are_refused(quickstart, arguments, status, message):
    assert message in Command(quickstart.folder, "-d", "quickstart")(*arguments, status=status).err


def test_the_sim_cloud_has_nothing_to_reach(tmp_path):
    command = Command(tmp_path, "-n", "-d", "quickstart", "--cloud", "sim")
    assert "To reach" not in command("deploy", ROOT / "fixtures/quickstart/manifest.yml").out
    for arguments in (["ssh", "web/0"], ["port-forward", "web/0", "0:80"], ["logs", "--follow"]):
        assert "needs real VMs, which the sim cloud does not have" in command(*arguments, status=1).err


def test_a_hint_names_the_command_as_it_was_run_if_it_is_not_on_the_path(monkeypatch, tmp_path):
    monkeypatch.setattr("sys.argv", [".venv/bin/director"])
    monkeypatch.setenv("PATH", str(tmp_path))
    lines = reach_lines("shop", [Endpoints("lb", {"lb/0": "10.0.0.2"}, (), True, False)])
    assert lines[-1].endswith(" .venv/bin/director -d shop ssh lb/0")


def test_addresses_that_the_host_cannot_reach_come_with_a_port_forward():
    addresses = {f"lb/{index}": f"10.0.0.{index + 2}" for index in range(5)}
    assert reach_lines("shop", [Endpoints("lb", addresses, (80, 443), True, True)], ["--state", "a b"])[2:] == [
        "  lb/0            10.0.0.2:80, 10.0.0.2:443",
        "  lb/1            10.0.0.3:80, 10.0.0.3:443",
        "  lb/2            10.0.0.4:80, 10.0.0.4:443",
        "  lb              and 2 more",
        "  From this host  director --state 'a b' -d shop port-forward lb/0 8080:80",
        "  A shell         director --state 'a b' -d shop ssh lb/0",
    ]


def test_a_port_on_every_address_counts_only_for_a_vm_with_its_own_network():
    table = f"0: 00000000:0050 00000000:0000 0A\n1: {'0' * 32}:01BB {'0' * 32}:0000 0A\n2: 00000000:0016 0:0 01"
    assert (listening_ports(table, "10.0.0.2"), listening_ports(table, "127.10.1.2")) == ((80, 443), ())
