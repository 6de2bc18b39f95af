import pytest

from director.clouds.base import AgentError
from tests.support.local_vms import script

THROUGH_PIPES = """#!/bin/bash
logs=$VCAP_ROOT/sys/log/db
stamped() { sleep 0.1; while read -r line; do echo "[$(date +%FT%T.%NZ)] $line"; done; }
exec > >(stamped >> "$logs/pre-start.stdout.log")
exec 2> >(tee >(cat >> "$logs/pre-start.err.log") | stamped >> "$logs/pre-start.stdout.log")
echo >> attempts
echo "attempt $(wc -l < attempts)"
echo "the upgrade was cut short" >&2
exit 1
"""


def failure(vm):
    with pytest.raises(AgentError) as caught:
        vm.send("run_script", "pre-start", {})
    return str(caught.value)


def test_a_script_that_logs_through_pipes_is_quoted_once_and_without_its_earlier_attempts(host):
    vm = host.vm()
    vm.apply({"db/bin/pre-start": THROUGH_PIPES})
    assert "attempt 1" in failure(vm)
    again = failure(vm)
    assert [again.count(text) for text in ("attempt 1", "attempt 2", "the upgrade was cut short")] == [0, 1, 1]


def test_a_silent_failure_quotes_nothing_of_an_earlier_run(host):
    vm = host.vm()
    vm.apply({"db/bin/pre-start": script("[ -e ran ] && exit 3; touch ran; echo all is well")})
    vm.send("run_script", "pre-start", {})
    assert failure(vm).endswith("db: exit status 3")
