"""Skips for tests whose programs or reference material are missing."""

import os
import shutil
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[2]
SHARED = ROOT.parent / "shared"
OPTIONAL_IN_CI = {"bosh", "bosh-agent", "config-server"}


def require_program(name):
    """The program's path. Without it the test skips; in CI it fails, unless CI cannot be given that program."""
    path = shutil.which(name)
    if path is None:
        missing(name)
    return path


def missing(name):
    if os.environ.get("CI") and name not in OPTIONAL_IN_CI:
        pytest.fail(f"{name} is not installed")
    pytest.skip(f"needs {name}")


def require_shared(relative):
    """A path in the reference material beside the checkout, which is other people's and so not part of it."""
    path = SHARED / relative
    if not path.exists():
        pytest.skip(f"needs ../shared/{relative}")
    return path
