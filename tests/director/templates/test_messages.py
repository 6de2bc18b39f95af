"""What an operator reads of the message that a template raises."""

import pytest

from tests.support.environment import require_program
from tests.support.sim_cli import SimCli
from tests.support.sim_director import group, manifest

PROPERTIES = {
    "port": 80,
    "mode": "turbo",
    "password": 'Tr0ub"dor horse',
    "dsn": "db://me:((pin))@host",
    "seed": "((s))",
}
CASES = {
    "raise \"port #{p('port')} is too low\"": "port 80 is too low",
    "raise \"mode '#{p('mode').upcase}' is unknown\"": "mode 'TURBO' is unknown",
    "raise \"weak: #{p('password')}\"": "weak: <redacted>",
    "raise \"escaped: #{p('password').inspect}\"": 'escaped: "<redacted>"',
    "raise \"cut: #{p('password')[1, 4]}\"": "cut: <redacted>",
    "raise \"encoded: #{Base64.strict_encode64(p('password'))}\"": "encoded: <redacted>",
    "raise \"generated: #{p('seed')}\"": "generated: <redacted>",
    "raise \"given: #{p('dsn')}\"": "given: <redacted>",
    "raise ArgumentError, \"needs #{p('port') + 1}\"": "ArgumentError: needs 81",
    "Integer(p('seed'))": 'ArgumentError: invalid value for Integer(): "<redacted>"',
}


def test_a_message_is_shown_without_its_secrets(tmp_path):
    require_program("ruby")
    cli = SimCli(tmp_path, {"node": {"template": ""}}, uploads=False)
    job = tmp_path / "specs/app/jobs/node"
    for number, code in enumerate(CASES):
        (job / f"templates/{number}.erb").write_text(f"<% {code} %>")
    templates = {f"{number}.erb": f"config/{number}" for number in range(len(CASES))}
    spec = {"name": "node", "templates": templates, "properties": {name: {} for name in PROPERTIES}}
    cli.write(job / "spec", spec)
    cli("upload-release", "specs/app")
    wanted = manifest(group("web", properties=PROPERTIES), variables=[{"name": "s", "type": "password"}])

    error = cli.plan(wanted, "-v", "pin=opensesame", status=1)["error"]["message"]

    shown = [line.partition("line 1: ")[2] for line in error.splitlines() if "line 1: " in line]
    assert shown == list(CASES.values())


@pytest.mark.parametrize(
    ("name", "source"),
    [
        ("a.j2", "{{ fail('port ' ~ p('port') ~ ', ' ~ p('password')) }}"),
        ("a.j2", "{{ fail('port 8080, ' ~ link('db').p('admin.password')) }}"),
    ],
)
def test_jinja_messages_are_treated_alike(bench_without_ruby, name, source):
    assert "line 1: port 8080, <redacted>\n" in str(bench_without_ruby.error({name: source}))
