"""Renders what BOSH last applied to each instance, and compares the files with BOSH's digests of them."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace

from planners.adoption.artifacts import Artifacts
from planners.adoption.deployments import AdoptedDeployment
from planners.adoption.digests import LINKS_FILE, NO_LINKS, Files, configuration_hash, links_file, template_hash
from planners.adoption.dns import provided_links
from planners.adoption.instances import job_state
from planners.adoption.rows import BoshRows, Row
from planners.domain.change import Change, VmChange
from planners.domain.rendering import Renderer, RenderRequest
from planners.domain.state import DeploymentState, Instance, InstanceSpec
from planners.errors import DirectorError
from planners.instances.instance_specs import template_view
from planners.wording import listed

_MOST_NAMED = 10


class RenderedFiles:
    """Gives the instances of one deployment their rendered files, and notes which are not shown to be BOSH's.

    Files that differ restart nothing by themselves, since BOSH, with the same inputs, would render its own again.
    Only an instance that the last deploy did not reach may have had other inputs, and that one is updated.
    """

    def __init__(
        self, bosh: BoshRows, artifacts: Artifacts, deployment: AdoptedDeployment, files: Mapping[str, Files]
    ) -> None:
        """`files` has what the renderer has rendered, by digest."""
        self._bosh, self._artifacts, self._deployment, self._files = bosh, artifacts, deployment, files
        self._instances = {instance.id: instance for instance in deployment.state.instances}
        self._links_files: dict[tuple[str, str], str] = {}
        self._doubts: dict[str, str] = {}
        """Why an instance's files are not shown to be BOSH's, by its id."""
        self.reproduced = 0
        """The number of instances whose files are."""

    @property
    def state(self) -> DeploymentState:
        return replace(self._deployment.state, instances=tuple(self._instances.values()))

    def render(self, renderer: Renderer) -> None:
        alike: dict[int, list[tuple[Instance, InstanceSpec]]] = defaultdict(list)
        for instance in self._instances.values():
            if instance.applied:
                alike[id(instance.applied.software)].append((instance, instance.applied))
            elif self._row(instance)["update_completed"] and self._was_deployed(instance):
                self._doubts[instance.id] = "BOSH no longer has all that was last applied"
        for members in alike.values():
            try:
                specs = self._rendered(members, renderer)
            except DirectorError as error:
                for instance, _ in members:
                    self._doubts[instance.id] = f"what was last applied does not render: {error.problems[0].cause}"
                    self._put(instance, None, is_known=False)
                continue
            for (instance, _), spec in zip(members, specs, strict=True):
                is_same = self._has_files_of_bosh(instance, spec)
                self.reproduced += is_same
                if not is_same:
                    self._doubts[instance.id] = f"{self._other_jobs(instance, spec)} other files here than in BOSH"
                self._put(instance, spec, is_same or self._was_reached(instance))

    def recover(self, changes: Sequence[Change]) -> None:
        """Takes an instance's spec from the plan of the last successful manifest, if BOSH's digest shows it to be that.

        This mends the spec that an interrupted swap has overwritten, and the keys of properties that are not text.
        """
        for change in (each for each in changes if each.instance.id in self._doubts):
            instance, spec = self._instances[change.instance.id], change.spec
            if spec and change.vm is VmChange.NONE and self._has_files_of_bosh(instance, spec):
                stored = self._row(instance)["spec_json"]
                packages = self._artifacts.packages(stored, self._deployment.last.releases, spec.vm.stemcell)
                jobs = {job["name"]: job["version"] for job in stored["job"]["templates"]}
                has_jobs = jobs == {job.name: job.spec.fingerprint for job in spec.software.jobs}
                if has_jobs and packages == spec.software.packages:
                    self._put(instance, spec, is_known=True)
                    self.reproduced += 1
                    del self._doubts[instance.id]

    def warnings(self) -> Iterator[str]:
        alike = defaultdict(list)
        for instance_id, doubt in self._doubts.items():
            instance = self._instances[instance_id]
            if instance.applied is None:
                outcome = "the next deploy updates each, and none can be rebuilt before that"
            elif self._was_reached(instance):
                outcome = "each gets these with its next update or VM"
            else:
                outcome = "the next deploy updates each"
            alike[f"{doubt}; {outcome}"].append(instance.name)
        for text, names in alike.items():
            yield f"{listed(names, _MOST_NAMED)} of {self._deployment.name!r}: {text}"

    def _rendered(self, members: Sequence[tuple[Instance, InstanceSpec]], renderer: Renderer) -> list[InstanceSpec]:
        jobs = members[0][1].software.jobs
        views = [template_view(self._deployment.name, instance, spec) for instance, spec in members]
        digests = renderer([RenderRequest(job.spec, job.context, views) for job in jobs])
        ruby = renderer.ruby_for(job.spec for job in jobs)
        return [
            replace(spec, rendered=tuple(of_job[position] for of_job in digests), ruby=ruby)
            for position, (_, spec) in enumerate(members)
        ]

    def _has_files_of_bosh(self, instance: Instance, spec: InstanceSpec) -> bool:
        jobs = [job.spec for job in spec.software.jobs]
        hashes = (
            configuration_hash(zip(jobs, self._as_in_bosh(instance, spec, empty), strict=True)) for empty in NO_LINKS
        )
        return str((self._row(instance)["spec_json"] or {}).get("configuration_hash")) in hashes

    def _other_jobs(self, instance: Instance, spec: InstanceSpec) -> str:
        stored = self._row(instance)["spec_json"].get("template_hashes") or {}
        variants = zip(*(self._as_in_bosh(instance, spec, empty) for empty in NO_LINKS), strict=True)
        names = [
            repr(job.name)
            for job, of_job in zip(spec.software.jobs, variants, strict=True)
            if str(stored.get(job.name)) not in (template_hash(job.spec, files) for files in of_job)
        ]
        return f"job {names[0]} renders" if len(names) == 1 else f"jobs {listed(names)} render"

    def _as_in_bosh(self, instance: Instance, spec: InstanceSpec, no_links: str) -> list[Files]:
        """Returns each job's files with the links file, which BOSH writes even where there are no DNS records."""
        files: list[Files] = []
        for job, digest in zip(spec.software.jobs, spec.rendered, strict=True):
            if (key := (spec.software.group, job.name)) not in self._links_files:
                links = provided_links(self._bosh, self._row(instance)["deployment_id"], *key)
                self._links_files[key] = links_file(links) if links else ""
            files.append({LINKS_FILE: self._links_files[key] or no_links, **self._files[digest]})
        return files

    def _put(self, instance: Instance, spec: InstanceSpec | None, is_known: bool) -> None:
        jobs = job_state(self._row(instance), instance, is_known)
        self._instances[instance.id] = replace(instance, applied=spec, jobs=jobs)

    def _was_reached(self, instance: Instance) -> bool:
        return bool(self._row(instance)["variable_set_id"] == self._deployment.last.reached_set)

    def _was_deployed(self, instance: Instance) -> bool:
        spec = self._row(instance)["spec_json"] or {}
        return "configuration_hash" in spec and bool(instance.vm or spec.get("lifecycle") != "errand")

    def _row(self, instance: Instance) -> Row:
        return self._bosh.where("instances", "uuid", instance.id)[0]
