"""Fills an empty state with what has been taken over from a BOSH director."""

from dataclasses import dataclass, field, replace
from functools import partial

from director.bosh_state.credentials import Credentials
from director.pipeline.configs import CPI
from director.pipeline.lookups import stored_job_archive
from director.pipeline.planning import drafting_revision
from director.templates.renderer import TemplateRenderer
from director.workspace import Workspace
from models.adoption import put_configs
from models.artifacts import JOB, PACKAGE, UploadedStemcell
from models.blob import Blob
from models.configs import Config
from models.revisions import Inputs, Pins
from models.unit_of_work import UnitOfWork
from models.variables import SHARED_SCOPE
from planners.adoption.artifacts import fingerprint_of, stemcell_of
from planners.adoption.deployments import AdoptedDeployment
from planners.adoption.disks import orphaned_disks, snapshots
from planners.adoption.dns import dns_ids, dns_version
from planners.adoption.link_listing import link_ids
from planners.adoption.planned import with_planned
from planners.adoption.rendered_files import RenderedFiles
from planners.adoption.rows import Row
from planners.adoption.take_over import Adoption
from planners.adoption.variables import scope_and_name
from planners.codes import Code
from planners.deployments.history import RevisionStatus
from planners.domain.dns import DnsIds
from planners.domain.request import Request, Verb
from planners.domain.state import DeploymentState
from planners.errors import DirectorError, ProblemCollector, errors_about
from planners.variables.generation import SET_BY_HAND, StoredVariable
from planners.variables.pinned_records import RecordRewriter
from planners.variables.pins import Concealer, Credential

_AS_IT_STANDS = Request(Verb.REPAIR)
"""Plans a revision with the links and the DNS settings that it had, and with no rule that only a deploy has."""


@dataclass(eq=False, repr=False)
class StateFiller:
    """Stores an adoption in a workspace that nothing else uses, and whose blobs are BOSH's own."""

    workspace: Workspace
    adoption: Adoption
    credentials: Credentials
    task: int
    warnings: list[str] = field(default_factory=list)
    reproduced: int = 0
    """The number of instances whose rendered files have BOSH's digests."""

    def __post_init__(self) -> None:
        self._store, self._bosh = self.workspace.store, self.adoption.bosh
        self._settings = self.workspace.settings()

    def fill(self) -> None:
        """Stores everything. A manifest is planned last, since it may read the links of any other deployment."""
        deployments, problems = self.adoption.deployments, ProblemCollector()
        with TemplateRenderer(partial(stored_job_archive, self.workspace), lambda: None) as renderer:
            rendered = [RenderedFiles(self._bosh, self.adoption.artifacts, d, renderer.files) for d in deployments]
            with self._store.database.writing():
                self._put_artifacts()
                self._put_configs_and_variables()
                self._put_orphans()
                for deployment, files in zip(deployments, rendered, strict=True):
                    files.render(renderer)
                    self._put_state(deployment, files.state, renderer)
                    self._put_revision(deployment)
                    self._store.teams.put("deployment", deployment.name, deployment.teams)
                    self._store.link_listings.put(deployment.name, deployment.listing, link_ids(self._bosh))
                self._put_dns()
            for deployment, files in zip(deployments, rendered, strict=True):
                with problems.collecting(), errors_about(f"deployment {deployment.name!r}"):
                    self._complete(deployment, files, renderer)
                self.warnings += files.warnings()
                self.reproduced += files.reproduced
        problems.raise_errors()

    def _put_artifacts(self) -> None:
        bosh, artifacts, taken = self._bosh, self._store.artifacts, self.adoption.artifacts
        for kind, table in ((JOB, "templates"), (PACKAGE, "packages")):
            rows = (row for row in bosh[table] if row["blobstore_id"])
            artifacts.add_archives(kind, {(row["name"], fingerprint_of(row)): _blob(row) for row in rows})
        for row in bosh["release_versions"]:
            commit = row["commit_hash"] or "unknown", bool(row["uncommitted_changes"])
            artifacts.add_release(taken.releases[row["id"]], *commit)
        for package, row in taken.compiled.items():
            artifacts.add_compiled(package, _blob(row))
        for row in bosh["stemcells"]:
            offered, takers = (
                {each["cpi"] for each in bosh.where(table, "name", row["name"]) if each["version"] == row["version"]}
                for table in ("stemcell_uploads", "stemcells")
            )
            declined_by = tuple(sorted(filter(None, offered - takers)))
            stemcell = UploadedStemcell(stemcell_of(row), row["cid"], row["api_version"], row["cpi"] or None)
            artifacts.add_stemcell(replace(stemcell, declined_by=declined_by))

    def _put_configs_and_variables(self) -> None:
        """Stores the newest version of each credential. The next deploy takes it as made from its present options."""
        bosh = self._bosh
        put_configs(
            self._store, [self._config(r) for r in bosh["configs"] if not r["deleted"]], bosh.last_id("configs")
        )
        texts = [*(row["content"] for row in bosh["configs"]), *(row["manifest"] or "" for row in bosh["deployments"])]
        absolute = [text for text in texts if f"/{self._settings.name}/" in text]
        scopes: dict[str, dict[str, StoredVariable]] = {}
        for name, credential in self.credentials.newest.items():
            scope, relative = scope_and_name(self._settings.name, name)
            scopes.setdefault(scope, {})[relative] = self._variable(credential)
            if scope and any(name in text for text in absolute):
                scopes.setdefault(SHARED_SCOPE, {})[name] = self._variable(credential)
                if not self._settings.config_server:
                    self.warnings.append(
                        f"{name} is a shared variable of its own now, apart from {scope}'s {relative!r}"
                    )
        for scope, variables in scopes.items():
            self._store.variables.put(scope, variables, {})

    def _put_orphans(self) -> None:
        """Stores what belongs to no instance, before any deployment exists that this could delete."""
        store, disks = self._store, list(orphaned_disks(self._bosh))
        names = {*(disk.deployment for disk in disks), *(name for name, _ in self.adoption.stray_vms)}
        work = UnitOfWork(store.database, store.cipher, dict.fromkeys(names), {}, lambda: None)
        for disk in disks:
            work.deployments[disk.deployment].put_orphaned_disk(disk)
        for name, stray in self.adoption.stray_vms:
            work.deployments[name].put_unassigned_vm(stray.vm.agent_id, stray)
        for working_copy in work.deployments.values():
            working_copy.put_state(None)
        work.flush()
        for snapshot in snapshots(self._bosh):
            store.disk_snapshots.put(snapshot)

    def _put_dns(self) -> None:
        dns, bosh = self._store.dns, self._bosh
        dns.claim_ids(DnsIds(), dns_ids(bosh))
        dns.put_agent_versions({row["agent_id"]: row["dns_version"] for row in bosh["agent_dns_versions"]})
        dns.put_version(dns_version(bosh), self._settings.dns_includes_index)

    def _put_state(self, deployment: AdoptedDeployment, state: DeploymentState, renderer: TemplateRenderer) -> None:
        store, name = self._store, deployment.name
        stored = {name: store.deployments.get(name) if store.deployments.find(name) else None}
        conceal = self._concealer(deployment) if self._settings.config_server else None
        work = UnitOfWork(store.database, store.cipher, stored, renderer.files, lambda: None, conceal)
        work.deployments[name].put_state(state)
        work.flush()

    def _put_revision(self, deployment: AdoptedDeployment) -> None:
        last, name = deployment.last, deployment.name
        if last.text is None:
            self.warnings.append(f"{name!r} has never been deployed with success, so BOSH has no manifest of it")
            return
        cpis = self._store.configs.current(CPI)  # BOSH does not note which ones a deploy used.
        used = [*(self._config(row) for row in last.configs if row["type"] != CPI), *cpis]
        configs = tuple(sorted(used, key=lambda config: (config.type, config.name)))
        texts = last.text, *(config.text for config in configs)
        variables = {
            written: self._variable(credential)
            for written, credential in deployment.variables.items()
            if not written.startswith(f"/{self._settings.name}/{name}/") or any(written in text for text in texts)
        }
        links = dict(deployment.links)
        if self._settings.config_server:
            links = {provider: self._concealer(deployment)(shared) for provider, shared in links.items()}
        pins = Pins(last.release_versions(), last.stemcells(), variables, links)
        self._store.revisions.begin(name, Verb.DEPLOY.value, self.task, Inputs(last.text, {}, configs, {name: pins}))
        self._store.revisions.end(name, RevisionStatus.SUCCEEDED)

    def _complete(self, deployment: AdoptedDeployment, files: RenderedFiles, renderer: TemplateRenderer) -> None:
        """Adds what only the manifest says, such as tags. One that BOSH has deployed must be one that is understood.

        After a failed deploy, though, the instances may no longer fit the last manifest that succeeded.
        """
        if (revision := self._store.revisions.in_force(deployment.name)) is None:
            return
        try:
            with drafting_revision(self.workspace, revision) as draft:
                plan = draft.make_plan(_AS_IT_STANDS).plan
                renderer.files.update(draft.lookups.renderer.files)
        except DirectorError as error:
            if not deployment.last.is_overtaken or any(each.code is Code.NotSupported for each in error.problems):
                raise
            self.warnings.append(f"the last good manifest of {deployment.name!r} cannot be planned: {error}")
            return
        files.recover(plan.root.instances)
        state, warnings = with_planned(self._bosh, deployment.last, files.state, plan)
        self.warnings += warnings
        self._put_state(deployment, state, renderer)

    def _config(self, row: Row) -> Config:
        team = self._bosh.find("teams", row["team_id"])
        owner = team["name"] if team else None
        return Config(row["type"], row["name"], row["content"], row["id"], row["created_at"], owner)

    def _variable(self, credential: Credential) -> StoredVariable:
        return StoredVariable(
            credential.version.pin() if self._settings.config_server else credential.value, SET_BY_HAND
        )

    def _concealer(self, deployment: AdoptedDeployment) -> RecordRewriter:
        return RecordRewriter(Concealer(list(deployment.credentials)))


def _blob(row: Row) -> Blob:
    return Blob(row["blobstore_id"], row["sha1"])
