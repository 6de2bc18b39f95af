"""Output that cannot be written."""

from pathlib import Path

import pytest

from tests.support.sim_cli import SimCli


@pytest.mark.slow
@pytest.mark.parametrize("arguments", [["--json", "instances"], ["instances"], ["--json", "-d", "absent", "manifest"]])
def test_a_full_device_is_reported_in_one_message(tmp_path, arguments):
    with Path("/dev/full").open("w") as full:
        process = SimCli(tmp_path, uploads=False).start(*arguments, stdout=full)
    error = process.communicate()[1]

    cause = "there is no deployment" if "absent" in arguments else "the output cannot be written: No space left"
    assert error.startswith(f"Error: {cause}"), error
    assert (process.returncode, len(error.splitlines())) == (1, 2), error
