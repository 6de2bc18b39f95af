from tests.support.local_vms import host, mode  # noqa: F401
