"""The versions of releases and stemcells that a deployment runs, before a plan and after it."""

from collections import defaultdict
from collections.abc import Iterable

from planners.domain.state import InstanceSpec
from planners.frozen import frozen


@frozen
class Versions:
    """The versions of one release or stemcell. There are several while some instances are behind the others."""

    deployment: str
    name: str
    before: tuple[str, ...]
    after: tuple[str, ...]

    @property
    def changes(self) -> bool:
        return self.before != self.after


def releases_in(specs: Iterable[InstanceSpec]) -> set[tuple[str, str]]:
    """The name and version of each release that these run. Most share their software, so each is read once."""
    found: set[tuple[str, str]] = set()
    for software in {id(spec.software): spec.software for spec in specs}.values():
        found.update((job.context["release"]["name"], job.context["release"]["version"]) for job in software.jobs)
    return found


def stemcells_in(specs: Iterable[InstanceSpec]) -> set[tuple[str, str]]:
    vms = {id(spec.vm): spec.vm for spec in specs}.values()
    return {(vm.stemcell.name, vm.stemcell.version) for vm in vms}


def compared(deployment: str, before: set[tuple[str, str]], after: set[tuple[str, str]]) -> list[Versions]:
    by_name: dict[str, tuple[list[str], list[str]]] = defaultdict(lambda: ([], []))
    for side, pairs in enumerate((before, after)):
        for name, version in sorted(pairs):
            by_name[name][side].append(version)
    return [Versions(deployment, name, tuple(old), tuple(new)) for name, (old, new) in sorted(by_name.items())]
