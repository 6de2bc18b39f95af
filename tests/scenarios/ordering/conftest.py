from tests.support.stacks import stack  # noqa: F401
