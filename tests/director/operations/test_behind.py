"""A plan names the stopped and ignored instances that differ from the manifest."""

import pytest

from tests.support.sim_director import SimDirector, group, manifest

LEAVING = {
    "stopped": lambda director: director.stop("demo", "web/0"),
    "detached": lambda director: director.stop("demo", "web/0", hard=True),
    "ignored": lambda director: director.ignore("demo", "web/0"),
}
CHANGES = {
    "job 'node' renders differently: property 'greeting'": {"properties": {"greeting": "new"}},
    "env changed: colour": {"env": {"colour": "red"}},
    "disk size 10 MB -> 20 MB": {"persistent_disk": 20},
}


def web(**more):
    return manifest(group("web", 2, **{"persistent_disk": 10} | more))


def behind(plan):
    return [warning for warning in plan.warnings if "behind" in warning]


@pytest.mark.parametrize("how", LEAVING)
def test_an_instance_that_is_left_behind_is_named_with_the_reason(tmp_path, how):
    director = SimDirector(tmp_path).director
    director.deploy(web())
    LEAVING[how](director)
    assert behind(director.plan(web())) == behind(director.plan(web(properties={"unread": 1}))) == []

    for reason, change in CHANGES.items():
        [warning] = behind(director.plan(web(**change)))
        assert "instance web/0 of 'demo' is behind" in warning
        assert warning.endswith(f": {reason}")


def test_it_stays_behind_after_the_deploy_until_it_is_started(tmp_path):
    director, changed = SimDirector(tmp_path).director, web(properties={"greeting": "new"})
    director.deploy(web())
    director.stop("demo")
    director.deploy(changed)

    assert "stopped instances web/0, web/1 of 'demo' are behind" in director.plan(changed).warnings[0]
    assert director.start("demo").plan.warnings == ()
