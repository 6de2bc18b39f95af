"""The flags whose files stand for a director's state in an offline command."""

from functools import partial
from typing import Any

import click

from director.cli.flags import FILE, together

_one = partial(click.option, type=FILE)
_many = partial(_one, multiple=True)
offline_flags = together(
    _one("--release-specs", metavar="DIR", help="Offline: a folder of RELEASE/jobs/JOB/spec."),
    _many("--runtime-config", help="Offline, or with --all: a runtime config."),
    _one("--settings", help="Offline: the director's settings."),
)
previous_flags = together(
    _one("--previous", "previous_manifest", help="Offline: the manifest that is deployed now."),
    _many("--previous-ops", help="Offline: an ops file that it was deployed with."),
    _many("--previous-vars-file", help="Offline: variables that had other values then."),
    _many("--previous-cloud-config", help="Offline: a cloud config as it was then."),
    _many("--previous-runtime-config", help="Offline: a runtime config as it was then."),
    _one("--previous-release-specs", metavar="DIR", help="Offline: the release specs as they were then."),
    _one("--previous-settings", help="Offline: the settings as they were then."),
)
_ONLY_OFFLINE = ("release_specs", "runtime_config", "settings", "rules", "previous")


def check_offline_flags(offline: bool, flags: dict[str, Any]) -> dict[str, Any]:
    """Refuses flags that do not fit `offline`. Without it, returns the others as a `Director` takes them."""
    if offline and not flags["cloud_config"]:
        raise click.UsageError("--offline needs --cloud-config FILE")
    if offline:
        return flags
    for name, value in flags.items():
        if value and name.startswith(_ONLY_OFFLINE):
            raise click.UsageError(f"--{name.removesuffix('_manifest').replace('_', '-')} goes with --offline")
    if len(flags["cloud_config"]) > 1:
        raise click.UsageError("without --offline, --cloud-config can be given once; store others under their names")
    kept = {name: value for name, value in flags.items() if not name.startswith(_ONLY_OFFLINE)}
    return kept | {"cloud_config": next(iter(flags["cloud_config"]), None)}
