"""What the tests of history and of rollbacks share."""

from tests.support.sim_director import manifest
from tests.support.stacks import greeter


def version(greeting, **more):
    return manifest(greeter("web", greeting, 2), **more)


def attempts(stack, deployment="demo"):
    return [f"{revision.verb} {revision.status}" for revision in stack.director.history(deployment)]


def fail_once(stack, instance):
    stack.configure(fail=[{"method": "pre-start", "instance": instance, "times": 1}])


def runs(stack, document, **options):
    return stack.director.plan(document, **options).is_empty


def disks(stack, deployment="demo"):
    """What each instance has on its disk."""
    contents = {disk.cid: disk.contents for disk in stack.cloud.disks()}
    return {name: contents[i.disk_cid] for name, i in stack.instances(deployment).items() if i.disk_cid}
