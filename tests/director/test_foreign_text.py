"""What a VM says reaches the operator without secrets, however they are spelt or cut, and without terminal escapes."""

import asyncio
import base64
import html
import json
import shlex
import subprocess
from types import SimpleNamespace
from urllib.parse import quote, quote_plus

import pytest
import yaml

from director import Director, DirectorError, Options, Sources
from director.clouds.agent_client import AgentClient
from director.clouds.base import Context
from director.clouds.connection import CloudConnection
from director.system.files import tail
from director.system.foreign_text import redacted
from tests.support.loopback import deleting_everything, own_cloud_config
from tests.support.sim_director import group, manifest, write_release

SECRETS = ["Zq7'Xw9\"Yv8", "Zq7\\Xw9 $Yv8`", "Zq7<&>/#{Xw9+Yv8=", "Zq7é😀Xw9\tYv8", "'Zq7''Xw9Yv8\\"]


def by_bash(script, locale="C.UTF-8"):
    def spell(secret):
        command = ["/bin/bash", "-c", script, "bash", secret]
        return subprocess.run(
            command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, env={"LC_ALL": locale}
        ).stdout.decode()

    return spell


SPELLINGS = {
    "set -x": by_bash('set -x; : "$1"'),
    "set -x in ASCII": by_bash('set -x; : "$1"', "C"),
    "printf %q": by_bash('printf %q "$1"'),
    "declare": by_bash("x=$1; declare -p x"),
    "JSON": json.dumps,
    "JSON in JSON": lambda secret: json.dumps(json.dumps(secret)),
    "JSON through set -x": lambda secret: by_bash('set -x; : "$1"')(json.dumps(secret)),
    "Go's JSON": lambda secret: json.dumps(secret).replace("<", "\\u003c").replace("&", "\\u0026"),
    "shlex": shlex.quote,
    "repr": repr,
    "YAML": yaml.safe_dump,
    "URL": quote,
    "form": quote_plus,
    "XML": html.escape,
    "colours": lambda secret: secret.replace("Xw9", "\x1b[1;31mX\x1b[mw9"),
}


@pytest.mark.parametrize("how", SPELLINGS)
def test_a_secret_is_found_in_its_escaped_forms(how):
    for secret in SECRETS:
        shown = redacted(f"before {SPELLINGS[how](secret)} after", [secret])
        assert "<redacted>" in shown, shown
        assert not any(part in shown for part in ("Zq7", "Xw9", "Yv8")), shown
        assert shown.startswith("before ")
        assert shown.endswith(" after")


@pytest.mark.parametrize("user", ["", "a:", "ab:", "abc:"])
def test_a_secret_is_found_in_base64(user):
    shown = redacted(base64.b64encode(f"{user}a-long-secret-value".encode()).decode(), ["a-long-secret-value"])
    assert len(shown.replace("<redacted>", "")) <= 12


def test_the_end_of_a_log_has_no_part_of_a_line(tmp_path):
    (log := tmp_path / "log").write_text("first\nhalf-a-secret" + "." * 7985 + "\nlast\n")
    assert tail(log) == "last"
    log.write_text("old\nnew")
    assert (tail(log), tail(log, 4)) == ("old\nnew", "new")


def test_an_answer_has_no_escapes():
    async def send(*_):
        return {"processes": [{"name": "a\x1b]0;title\x07b"}], "stdout": "\x1b[2Jone\ttwo\r\n\x9b1Athree\rfour", "n": 1}

    agent = AgentClient(CloudConnection(SimpleNamespace(send=send), Options()), "id", Context("demo"))
    expected = {"processes": [{"name": "ab"}], "stdout": "one\ttwo\r\nthree\nfour", "n": 1}
    assert asyncio.run(agent.ask("get_state")) == expected


@pytest.mark.slow
@pytest.mark.parametrize(("stream", "limit"), [(2, 8000), (1, 4096)])
def test_a_failing_hook_shows_neither_a_secret_nor_an_escape(tmp_path, stream, limit):
    script = f"""#!/bin/bash
exec >&{stream} 2>&{stream}
secret={{{{ p('word') | shellescape }}}}
printf '%s%{limit - 60}s\\n' "$secret" the-long-line
set -x
printf '\\033]0;x\\007\\033[2Jgave up\\n'
: "$secret"
exit 1
"""
    jobs = {"node": {"properties": {"word": {}}, "template": script, "destination": "bin/pre-start"}}
    with deleting_everything(tmp_path / "state"), Director(tmp_path / "state", cloud="local") as director:
        director.upload_release(write_release(tmp_path / "release", jobs, {}))
        wanted = manifest(group("web", properties={"word": "((word))"}))
        with pytest.raises(DirectorError) as raised:
            director.deploy(
                wanted,
                sources=Sources(values={"word": "Zq7'" + "Xw9" * 60}),
                cloud_config=tmp_path / own_cloud_config(tmp_path),
            )
    shown = str(raised.value) + "".join(log.read_text() for log in tmp_path.glob("state/tasks/*/*"))
    assert "gave up" in shown
    assert "<redacted>" in shown
    assert not any(part in shown for part in ("Zq7", "Xw9", "\x1b", "\x07", "u001b"))
