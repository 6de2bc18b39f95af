"""What the planner knows of releases and stemcells: their metadata, never their files."""

from collections.abc import Mapping
from dataclasses import field
from typing import Any

from planners.frozen import frozen

BUILT_IN_STEMCELL_NAME = "built-in"

SCHEMA_FILE = "properties_schema.json"


@frozen
class Stemcell:
    """A stemcell, known by its name, operating system and version."""

    name: str
    os: str
    version: str

    @property
    def platform(self) -> str:
        """The `OS/VERSION` that packages for this stemcell are compiled for."""
        return f"{self.os}/{self.version}"

    @property
    def is_built_in(self) -> bool:
        """Whether a built-in cloud offers it without an upload. Its cloud id is then its name."""
        return self.name == BUILT_IN_STEMCELL_NAME

    def __str__(self) -> str:
        return f"{self.name}/{self.version}"


@frozen
class ProvidedLink:
    name: str
    type: str
    properties: tuple[str, ...] = ()


@frozen
class ConsumedLink:
    name: str
    type: str
    optional: bool = False


@frozen
class JobSpec:
    """The `spec` file of a job."""

    name: str
    fingerprint: str
    templates: Mapping[str, str] = field(default_factory=dict)
    """Each template's destination under the job's folder, by its source path under `templates/`."""
    packages: tuple[str, ...] = ()
    properties: Mapping[str, Any] = field(default_factory=dict)
    """Each declared property's dotted name, with its default or None."""
    provides: tuple[ProvidedLink, ...] = ()
    consumes: tuple[ConsumedLink, ...] = ()
    has_schema: bool = False
    """Whether the job brings a JSON Schema of its properties."""

    @property
    def is_errand(self) -> bool:
        return "bin/run" in self.templates.values()


@frozen
class PackageSpec:
    name: str
    fingerprint: str
    dependencies: tuple[str, ...] = ()
    has_source: bool = True
    """Whether the release has the package's source, which a compiled release does not."""
    compiled_for: tuple[str, ...] = ()
    """The platforms for which the release itself brings it compiled."""


@frozen
class Release:
    """One version of a release, with the specs of its jobs and packages."""

    name: str
    version: str
    jobs: Mapping[str, JobSpec] = field(default_factory=dict)
    packages: Mapping[str, PackageSpec] = field(default_factory=dict)

    def closure(self, names: tuple[str, ...]) -> list[PackageSpec]:
        """The named packages and all they depend on, dependencies first. Unknown names are left out."""
        found: dict[str, PackageSpec] = {}
        seen: set[str] = set()

        def visit(name: str) -> None:
            if name not in seen and name in self.packages:
                seen.add(name)
                for dependency in self.packages[name].dependencies:
                    visit(dependency)
                found[name] = self.packages[name]

        for name in names:
            visit(name)
        return list(found.values())

    def __str__(self) -> str:
        return f"{self.name}/{self.version}"
