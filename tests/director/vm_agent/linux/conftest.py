from tests.support.container_vms import containers  # noqa: F401
