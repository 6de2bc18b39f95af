"""Works out which rendered files a plan changes on the instances that already have some."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import field
from itertools import chain

from planners.domain.change import Change
from planners.domain.file_changes import FileAction, FileChange, FileDiff
from planners.domain.plan import DeploymentPlan, Plan
from planners.domain.rendering import RenderRequest
from planners.domain.specs import InstalledJob
from planners.domain.state import Instance, InstanceSpec
from planners.frozen import frozen, replace
from planners.instances.instance_specs import template_view

Files = Mapping[str, str]
"""The text of each rendered file of a job, by its path within the job's folder."""


@frozen(eq=False)
class RenderedJob:
    """A job on one instance, with the digest of its files and all that it takes to render them again."""

    job: InstalledJob
    digest: str
    instance: Instance = field(repr=False)
    spec: InstanceSpec = field(repr=False)

    def view(self, deployment: str) -> dict[str, object]:
        return template_view(deployment, self.instance, self.spec)

    def request(self, deployment: str) -> RenderRequest:
        return RenderRequest(self.job.spec, self.job.context, [self.view(deployment)])


ReadFiles = Callable[[str, Sequence[RenderedJob]], Mapping[str, Files]]
"""Returns the files of some jobs of a deployment, by digest. It leaves out those that it cannot find."""
_Pair = tuple[RenderedJob | None, RenderedJob | None]
_Texts = tuple[str, str] | None


def rendered_jobs(instance: Instance, spec: InstanceSpec) -> dict[str, RenderedJob]:
    jobs = zip(spec.software.jobs, spec.rendered, strict=True)
    return {job.name: RenderedJob(job, digest, instance, spec) for job, digest in jobs}


def with_file_changes(plan: Plan, read: ReadFiles = lambda deployment, jobs: {}) -> Plan:
    """The plan with its `files`. Without `read`, it tells only what the jobs' specs do."""
    files = tuple(chain.from_iterable(_file_changes(part, read) for part in plan.root.walk()))
    return replace(plan, files=files) if files else plan


def _file_changes(part: DeploymentPlan, read: ReadFiles) -> Iterator[FileChange]:
    pairs: dict[tuple[str, str, str, str], _Pair] = {}
    indexes: dict[tuple[str, str, str, str], list[int]] = defaultdict(list)
    for change in part.changes:
        for name, old, new in _changed_jobs(change):
            key = change.group, name, old.digest if old else "", new.digest if new else ""
            pairs.setdefault(key, (old, new))
            indexes[key].append(change.index)
    if not pairs:
        return
    known = read(part.deployment, [job for job in chain.from_iterable(pairs.values()) if job])
    found: dict[tuple[str, str, str, FileAction], dict[_Texts, list[int]]] = defaultdict(lambda: defaultdict(list))
    for key, (old, new) in pairs.items():
        for path, action, texts in _compare(old, new, known):
            found[key[0], key[1], path, action][texts] += indexes[key]
    for place, by_texts in sorted(found.items()):
        everywhere = sorted(chain.from_iterable(by_texts.values()))
        diffs = (FileDiff(tuple(sorted(some)), *texts) for texts, some in by_texts.items() if texts)
        yield FileChange(part.deployment, *place, tuple(everywhere), tuple(diffs))


def _changed_jobs(change: Change) -> Iterator[tuple[str, RenderedJob | None, RenderedJob | None]]:
    instance = change.instance
    if instance.applied and change.spec and instance.applied is not change.spec:
        before, after = rendered_jobs(instance, instance.applied), rendered_jobs(instance, change.spec)
        for name in before | after:
            old, new = before.get(name), after.get(name)
            if old is None or new is None or old.digest != new.digest:
                yield name, old, new


def _compare(
    old: RenderedJob | None, new: RenderedJob | None, known: Mapping[str, Files]
) -> Iterator[tuple[str, FileAction, _Texts]]:
    """Yields the path and the action of each file that differs, with its old and new text if those are known."""
    are_known = all(job.digest in known for job in (old, new) if job)
    before, after = ({} if job is None else known[job.digest] if are_known else _paths(job) for job in (old, new))
    for path in {*before, *after}:
        texts = (before.get(path, ""), after.get(path, "")) if are_known else None
        if path not in before or path not in after:
            yield path, FileAction.ADD if path in after else FileAction.REMOVE, texts
        elif not are_known:
            yield path, FileAction.UNKNOWN, None
        elif before[path] != after[path]:
            yield path, FileAction.CHANGE, texts


def _paths(rendered: RenderedJob) -> Files:
    """A job's files without their texts. Nothing is known of those of a job whose spec lists no template."""
    destinations = rendered.job.spec.templates.values()
    return dict.fromkeys([*destinations, "monit"], "") if destinations else {}
