"""Every test of the command line runs twice: on its state, and through `-e` and a server of that state."""

import pytest

from tests.support.command_line import Command

_WITHOUT_A_DIRECTOR = ("test_corpus", "test_help", "test_previous_inputs", "test_start_up", "test_tables")
"""The modules about what never reaches a state or a server, and about what a local command imports."""


def pytest_generate_tests(metafunc):
    if not metafunc.module.__name__.endswith(_WITHOUT_A_DIRECTOR):
        metafunc.parametrize("way", ["local", pytest.param("remote", marks=pytest.mark.slow)], indirect=True)


@pytest.fixture(autouse=True)
def way(request, monkeypatch):
    if (chosen := getattr(request, "param", "local")) == "remote":
        monkeypatch.setattr(Command, "servers", request.getfixturevalue("servers"))
        Command.servers.share_connections(monkeypatch)
    return chosen
