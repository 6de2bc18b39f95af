"""Gives each template to its engine, and keeps what they rendered."""

import hashlib
import json
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import Literal, Self

from director.artifacts.jobs import read_job_files, template_paths
from director.templates.archive import LINKS_FILE
from director.templates.engine import Engine, Failure, Outcome, Template
from director.templates.erb import ErbEngine, installed_ruby
from director.templates.failures import explain
from planners.digests import digest
from planners.domain.catalog import SCHEMA_FILE, JobSpec
from planners.domain.rendering import DNS, RenderRequest
from planners.errors import DirectorError, Problem

_Language = Literal["erb", "jinja", "plain"]


class TemplateRenderer:
    """Renders the templates of jobs for the planner, and keeps the rendered files by their digest.

    It is a `planners.domain.rendering.Renderer`, for one thread at a time. Leaving its `with` block ends Ruby, and
    `files` stays.
    """

    def __init__(
        self, job_archive: Callable[[JobSpec], Path], variables: Callable[[], Sequence[object] | None] = lambda: None
    ) -> None:
        """`variables` returns the values to keep out of errors. Without them, no property's text is shown."""
        self.files: dict[str, Mapping[str, str]] = {}
        """For each digest returned, the text of each file by its destination. Encode it with `surrogateescape`."""
        self.withholds_messages = False
        """Whether errors leave out what a template raises, unless the template spells that out."""
        self._job_archive = job_archive
        self._variables = variables
        self._jobs: dict[tuple[str, str], dict[str, Template]] = {}
        self._erb = ErbEngine()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._erb.close()

    def __call__(self, requests: Sequence[RenderRequest]) -> list[list[str]]:
        problems: list[Problem] = []
        digests = [self._render(request, problems) if request.instances else [] for request in requests]
        if problems:
            raise DirectorError.of(dict.fromkeys(problems))
        return digests

    def expect_erb(self) -> None:
        """Lets Ruby load while the plan is still being made."""
        self._erb.start()

    def texts(self, digests: Iterable[str]) -> set[str]:
        return {text for key in set(digests) for text in self.files[key].values()}

    def ruby_for(self, jobs: Iterable[JobSpec]) -> str | None:
        for job in jobs:
            with suppress(DirectorError):  # A damaged archive is reported if it has to be rendered.
                if any(_language(template, job) == "erb" for template in self._templates(job).values()):
                    return self._ruby
        return None

    @cached_property
    def _ruby(self) -> str | None:
        return installed_ruby()

    def _render(self, request: RenderRequest, problems: list[Problem]) -> list[str]:
        if request.checks_schema and request.job.has_schema:
            from director.templates.schemas import schema_problems

            files = read_job_files(self._job_archive(request.job), f"the archive of job {request.job.name!r}")
            problems += schema_problems(files[SCHEMA_FILE], request)
        texts = {}
        if dns := request.shared.get(DNS):
            request = replace(request, shared={key: value for key, value in request.shared.items() if key != DNS})
            if "links" in dns:
                links = [{key: link[key] for key in ("name", "type", "group")} for link in dns["links"]]
                texts[LINKS_FILE] = [json.dumps(links, indent=2, ensure_ascii=False) + "\n"] * len(request.instances)
        templates = self._templates(request.job)
        outcomes = self._outcomes(list(templates.values()), request)
        for destination, template in templates.items():
            outcome = outcomes[template]
            if isinstance(outcome, Failure):
                problems.append(explain(outcome, template, request, self._variables(), self.withholds_messages))
            else:
                texts[destination] = outcome
        return [] if problems else self._keep(texts)

    def _outcomes(self, templates: list[Template], request: RenderRequest) -> dict[Template, Outcome]:
        by_language: dict[_Language, list[Template]] = {}
        for template in templates:
            by_language.setdefault(_language(template, request.job), []).append(template)
        outcomes: dict[Template, Outcome] = {}
        for language, alike in by_language.items():
            engine = self._erb if language == "erb" else self._jinja if language == "jinja" else _verbatim
            outcomes.update(zip(alike, engine(alike, request), strict=True))
        return outcomes

    def _keep(self, texts: Mapping[str, list[str]]) -> list[str]:
        """Store each instance's files under their digest. A text that many instances have is hashed once."""
        checksums = {text: _checksum(text) for column in texts.values() for text in set(column)}
        digests = []
        for row in zip(*texts.values(), strict=True):
            files = dict(zip(texts, row, strict=True))
            digests.append(digest({destination: checksums[text] for destination, text in files.items()}))
            self.files[digests[-1]] = files
        return digests

    def _templates(self, job: JobSpec) -> dict[str, Template]:
        key = (job.name, job.fingerprint)
        if key not in self._jobs:
            files = read_job_files(self._job_archive(job), f"the archive of job {job.name!r}")
            self._jobs[key] = {
                destination: Template(path, files[path].decode(errors="surrogateescape"))
                for destination, path in template_paths(job).items()
            }
        return self._jobs[key]

    @cached_property
    def _jinja(self) -> Engine:
        from director.templates.jinja import JinjaEngine

        return JinjaEngine()


def _language(template: Template, job: JobSpec) -> _Language:
    """The language of a template: Jinja2 by its name, ERB by its tags, and otherwise plain text.

    `monit` can have no `.j2` name, so it is Jinja2 if it has such tags and the job has other Jinja2 templates.
    """
    if template.path.endswith(".j2"):
        return "jinja"
    if "<%" in template.text:
        return "erb"
    among_jinja = template.path == "monit" and any(source.endswith(".j2") for source in job.templates)
    return "jinja" if among_jinja and ("{{" in template.text or "{%" in template.text) else "plain"


def _verbatim(templates: Sequence[Template], request: RenderRequest) -> list[Outcome]:
    return [[template.text] * len(request.instances) for template in templates]


def _checksum(text: str) -> str:
    return hashlib.sha256(text.encode(errors="surrogateescape")).hexdigest()
