"""BOSH's digests of rendered files, by which an import shows that it renders what the VMs have."""

import json
from collections.abc import Iterable, Iterator, Mapping, Sequence
from hashlib import sha1

from planners.domain.catalog import JobSpec

LINKS_FILE = ".bosh/links.json"
NO_LINKS = ("[]\n", "[\n\n]\n")
"""The links file of a job that provides none, as BOSH writes it now and as it did until about 280.1.10."""

Files = Mapping[str, str]
"""The text of each of a job's files, by its destination. `monit` and the links file are among them."""


def links_file(links: Sequence[Mapping[str, str]]) -> str:
    return json.dumps(links, indent=2, ensure_ascii=False) + "\n"


def template_hash(job: JobSpec, files: Files) -> str:
    """Returns a job's entry in `template_hashes`."""
    return _sha1([files["monit"], *(files[destination] for destination in _destinations(job))])


def configuration_hash(jobs: Iterable[tuple[JobSpec, Files]]) -> str:
    """Returns an instance's `configuration_hash`, which BOSH compares to decide on a restart."""

    def parts() -> Iterator[str]:
        for job, files in sorted(jobs, key=lambda pair: pair[0].name):
            yield from (files["monit"], job.name)
            for destination in _destinations(job):
                yield from (files[destination], destination)

    return _sha1(parts())


def _destinations(job: JobSpec) -> list[str]:
    """BOSH goes through a job's files in the order of their sources."""
    return [destination for _, destination in sorted([*job.templates.items(), (LINKS_FILE, LINKS_FILE)])]


def _sha1(texts: Iterable[str]) -> str:
    return sha1("".join(texts).encode(errors="surrogateescape"), usedforsecurity=False).hexdigest()
