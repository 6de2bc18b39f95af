"""Diffs and free text agree on what is a secret."""

import pytest

from planners.secrecy import secrets_in
from planners.views.comparison import compare


def shown(old, new, redact=True):
    return " ".join(map(str, compare(old, new, redact)))


@pytest.mark.parametrize("key", ["password", "api_token", "private_key", "Client_Secret"])
@pytest.mark.parametrize("section", ["properties", "tags", "meta"])
def test_a_value_that_is_taken_out_of_logs_is_hidden_in_diffs(section, key):
    old, new = ({section: {key: value}} for value in ("old-hush", "new-hush"))

    assert list(secrets_in(new, all_secret=False)) == ["new-hush"]
    for before, after in ((old, new), ({}, new), (old, {section: {}})):
        assert "hush" not in shown(before, after)
        assert "hush" in shown(before, after, redact=False)


def test_a_name_that_only_looks_like_a_secrets_key_stays_visible():
    new = {"networks": [{"name": "private", "type": "manual"}]}

    assert shown({"networks": []}, new) == '+ /networks/name=private: {"name": "private", "type": "manual"}'
    assert list(secrets_in(new, all_secret=False)) == []
