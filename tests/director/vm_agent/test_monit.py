import subprocess
from pathlib import Path

import pytest

from director.vm_agent.errors import RequestError
from director.vm_agent.monit import Check, Program, parse, read_checks

ROOT = Path("/my state/vm")


def jobs_with(folder, files):
    for name, text in files.items():
        (folder / name).parent.mkdir(exist_ok=True)
        (folder / name).write_text(text)
    return read_checks(folder, sorted({name.partition("/")[0] for name in files}), ROOT)


def test_the_statements_that_matter_are_read_among_those_that_do_not():
    text = """
    # check process commented with pidfile /nowhere
    set daemon 10
    CHECK PROCESS web
      with pidfile "/var/vcap/sys/run/web.pid"  # it's quoted
      start program = "/var/vcap/jobs/web/bin/ctl start '#1 a'"
        as uid vcap and gid vcap
        with timeout 60 seconds
      if failed host 127.0.0.1 port 80 protocol http with timeout 5 seconds for 3 cycles then stop
      stop='/var/vcap/jobs/web/bin/ctl stop /var/vcapital'
      if 5 restarts within 5 cycles then timeout
      if totalmem > 100 Mb then exec "/bin/false"
      depends on db,
        cache
      group start
    check file config with path /var/vcap/config
      start program "/bin/other"
    check host health address localhost
      if failed port 80 protocol http and request "/health" with timeout 20 seconds then alert
    check program probe with path "/bin/probe"
      stop program "/bin/other"
    """
    assert parse(text, "job", ROOT) == [
        Check(
            "web",
            "job",
            pidfile=ROOT / "sys/run/web.pid",
            start=Program((f"{ROOT}/jobs/web/bin/ctl", "start", "#1 a"), 60, "vcap", "vcap"),
            stop=Program((f"{ROOT}/jobs/web/bin/ctl", "stop", "/var/vcapital"), 30),
            depends_on=("db", "cache"),
        ),
        Check("config", "job", start=Program(("/bin/other",)), kind="file", path=ROOT / "config"),
    ]


@pytest.mark.parametrize("word", ["/var/vcap/x", r"\"/var/vcap/x\""])
def test_the_vms_folder_stays_one_word_in_a_shell_command(word):
    [check] = parse(f"""check process a pidfile /a start program "/bin/sh -c 'printf [%s] {word}'" """, "job", ROOT)
    folder = "/it's a $folder"
    assert subprocess.check_output(check.start.arguments, env={"VCAP_ROOT": folder}, text=True) == f"[{folder}/x]"


def test_processes_of_all_files_come_after_those_they_depend_on(tmp_path):
    files = {
        "a/monit": "check process web pidfile /w depends on db, a_file",
        "b/monit": "",
        "b/extra.monit": "check process db pidfile /d",
    }
    assert [(check.name, check.depends_on) for check in jobs_with(tmp_path, files)] == [("db", ()), ("web", ("db",))]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("check process a", "a/monit: the process 'a' needs a pidfile"),
        ("check process", "a/monit: '' is not a valid process name"),
        ("check process a pidfile /a check process a pidfile /b", "already called 'a'"),
        ("check process a pidfile /a depends on b check process b pidfile /b depends on a", "a -> b -> a"),
        ("""check process a pidfile /a start program "ctl 'start" """, "a/monit: No closing quotation"),
    ],
)
def test_a_file_that_cannot_be_followed_is_refused(tmp_path, text, message):
    with pytest.raises(RequestError, match=message):
        jobs_with(tmp_path, {"a/monit": text})
