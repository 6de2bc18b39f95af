"""ERB and Jinja2 form the same names from the arguments of a link's `address`."""

import pytest

from planners import DirectorError
from tests.support.environment import require_program
from tests.support.rendering import DB, Workbench

NUMBERS = {"azs": {"z1": 2, "z2": 10}, "instances": {"d1": 7}}
LINKS = {
    "long": DB | {"address": "q-s0.a.n.d.bosh", "dns": NUMBERS | {"query": {"suffix": "a.n.d.bosh", "network": None}}},
    "short": DB | {"address": "q-n3s0.q-g8.bosh", "dns": NUMBERS | {"query": {"suffix": "q-g8.bosh", "network": 3}}},
    "manual": DB,
}
ARGUMENTS = [
    ("", "q-s0", "q-n3s0"),
    ("azs=['z1', 'z2']", "q-a10a2s0", "q-a10a2n3s0"),
    ("azs='z1', status='all'", "q-a2s4", "q-a2n3s4"),
    ("azs=[spec.az], status='unhealthy'", "q-s1", "q-n3s1"),
    ("status='healthy', initial_health_check='synchronous'", "q-s3y1", "q-n3s3y1"),
    ("status='default', initial_health_check='asynchronous'", "q-s0y0", "q-n3s0y0"),
    ("uuid='d1'", "d1", "q-m7n3s0"),
]


@pytest.fixture(params=["erb", "j2"])
def addresses(request, tmp_path):
    bench, is_erb = Workbench(tmp_path), request.param == "erb"
    if is_erb:
        require_program("ruby")

    def render(*calls):
        source = " ".join(f"<%= {call.replace('=', ': ')} %>" if is_erb else f"{{{{ {call} }}}}" for call in calls)
        return bench.files({f"a.{request.param}": source}, links=LINKS)[0]["a"].split()

    with bench.renderer:
        yield render


def test_arguments_become_filters_in_the_name(addresses):
    calls = [f"link('{link}').address({arguments})" for arguments, _, _ in ARGUMENTS for link in LINKS]

    names = [(f"{long}.a.n.d.bosh", f"{short}.q-g8.bosh", "db.internal") for _, long, short in ARGUMENTS]
    assert addresses(*calls) == [name for three in names for name in three]
    with pytest.raises(DirectorError, match="Unknown AZ: 'z9'"):
        addresses("link('long').address(azs=['z9'])")
    with pytest.raises(DirectorError, match="link 'short' has no instance"):
        addresses("link('short').address(uuid='d9')")


def test_in_jinja_an_address_is_also_plain_text(tmp_path):
    source = "{% set a = link('short').address %}{{ a | toyaml }} {{ [a] | tojson }} {{ a ~ ':1' }} {{ a | length }}"

    [files] = Workbench(tmp_path).files({"a.j2": source}, links=LINKS)

    assert files["a"] == 'q-n3s0.q-g8.bosh ["q-n3s0.q-g8.bosh"] q-n3s0.q-g8.bosh:1 16'
