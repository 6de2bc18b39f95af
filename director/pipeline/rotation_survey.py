"""Finds where the values of a rotation are in use, in every deployment."""

from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping
from dataclasses import replace
from typing import Any

from director.credentials.x509_reader import X509Reader
from director.pipeline.certificates import documents_of
from director.pipeline.configs import RUNTIME
from director.workspace import Workspace
from models.revisions import Inputs
from models.store import Store
from models.variables import SHARED_SCOPE, scope_of
from planners.deployments.history import in_force, still_needed
from planners.documents import load
from planners.domain.state import DeploymentState, Instance, InstanceState, JobState
from planners.variables.definitions import declared_entries
from planners.variables.generation import SET_BY_HAND, StoredVariable
from planners.variables.pem import certificates_in, pem_texts
from planners.variables.rotation import Phase, Rotation
from planners.variables.rotation_progress import (
    Holder,
    Holding,
    RotationStep,
    is_involved,
    next_step,
    old_certificates,
    providers_first,
    with_intermediates,
)
from planners.wording import command

_BY_HAND = (
    "take it from the director's variables instead; or rotate with --one-phase, and after each phase put the values "
    "that 'director variables' shows in its place"
)


class Survey:
    """What the revisions and instances of all deployments hold of one rotation, at one moment."""

    def __init__(self, workspace: Workspace, rotation: Rotation) -> None:
        self._workspace, self._rotation, self._x509 = workspace, rotation, X509Reader()
        store, self._variables = workspace.store, workspace.variables
        with store.database.reading():
            self._roots = store.deployments.roots()
            revisions = store.revisions.recent_of_each()
            needed = {name: still_needed(of_one, for_rollback=False) for name, of_one in revisions.items()}
            read = store.revisions.readable_inputs(revision for some in needed.values() for revision in some)
            self._inputs = {
                name: [read.get(revision) or store.revisions.inputs(revision) for revision in some]
                for name, some in needed.items()
            }
            """By deployment, the inputs of the revision in force and of the attempts since."""
            current = {name: revision for name, of_one in revisions.items() if (revision := in_force(of_one))}
            self._in_force = {name: read.get(each) or store.revisions.inputs(each) for name, each in current.items()}
            self._shared = self._variables.of(SHARED_SCOPE)
            is_ca = rotation.phase is not Phase.REPLACE
            self.holdings = list(self._of_ca() if is_ca else self._of_replaced())

    @property
    def deployments(self) -> list[str]:
        """The outermost deployments that the rotation concerns, in the order of their rollouts."""
        return self.in_order({holding.deployment for holding in self.holdings})

    def next_step(self) -> RotationStep:
        if self._rotation.phase is Phase.REPLACE:
            return RotationStep(self._rotation, tuple(self.holdings))
        return next_step(self._rotation, self.holdings, self._x509)

    def declarers(self) -> list[str]:
        """The deployments whose manifest in force declares the rotated variable."""
        name = self._rotation.name
        return [
            deployment
            for deployment, inputs in self._in_force.items()
            if self._rotation.is_of(deployment, name) and name in _pinned(inputs, deployment)
            if name in _declared(inputs)
        ]

    def pinned(self, deployment: str) -> StoredVariable:
        """The rotated variable as a deployment's revision in force has it."""
        return _pinned(self._in_force[deployment], deployment)[self._rotation.name]

    def in_order(self, roots: Collection[str]) -> list[str]:
        """Orders deployments so that the variable is generated first, and providers come before their consumers."""
        members = {name: inputs for name, inputs in self._in_force.items() if self._roots[name] in roots}
        shared = {name: _pinned(inputs, name).keys() & self._shared.keys() for name, inputs in members.items()}
        owners = {each: name for name in members if shared[name] for each in shared[name] & _declared(members[name])}
        providers: dict[str, set[str]] = defaultdict(set)
        for name, inputs in members.items():
            sources = {*inputs.pins[name].links, *(owners[each] for each in shared[name] if each in owners)}
            providers[self._roots[name]].update(self._roots.get(source, source) for source in sources)
        first = [self._roots[name] for name in self.declarers()[:1] if self._roots[name] in roots]
        return list(dict.fromkeys([*first, *providers_first(roots, providers)]))

    def _of_replaced(self) -> Iterator[Holding]:
        """What still has an earlier value of a variable that is not a CA."""
        rotation, variables = self._rotation, self._variables
        old, stored = variables.reveal(rotation.old.value), variables.of(rotation.scope).get(rotation.name)
        due = set()
        for name, inputs in self._in_force.items():
            pinned = _pinned(inputs, name).get(rotation.name) if rotation.is_of(name, rotation.name) else None
            if stored and pinned and (stored.value == old or variables.reveal(pinned.value) != stored.value):
                due.add(name)
                yield Holding(self._roots[name], f"variable {rotation.name!r}", ())
        secrets = [text for key, text in old.items() if key != "ca"] if isinstance(old, Mapping) else [old]
        records = self._workspace.store.deployments.records()
        for name, inputs in self._in_force.items():
            for provider, links in inputs.pins[name].links.items():
                is_moving = provider in due or (provider in records and records[provider].shared_links != links)
                if is_moving and _mentions(variables.reveal([link.content for link in links]), secrets):
                    yield Holding(self._roots[name], f"a link of {provider!r}", ())

    def _of_ca(self) -> Iterator[Holding]:
        rotation, x509 = self._rotation, self._x509
        planned = {
            name: [holding for inputs in of_one for holding in self._in_revision(name, inputs)]
            for name, of_one in self._inputs.items()
        }
        texts = (text for some in planned.values() for holding in some for text in holding.texts)
        known = {*old_certificates(rotation), *filter(None, rotation.replacing)}
        cas = with_intermediates(known, certificates_in("".join(texts)), x509)
        for name, holdings in planned.items():
            if any(is_involved(holding, cas, x509) for holding in holdings):
                state = self._workspace.store.deployments.get(name)
                found = [*holdings, *self._in_store(name), *self._on_instances(state)]
                if state.record.deleting:
                    fix = f"finish deleting it with '{command('-d', self._roots[name], 'delete-deployment')}'"
                    found = [replace(holding, where="what is left", fix=fix) for holding in found]
                yield from (holding for holding in dict.fromkeys(found) if is_involved(holding, cas, x509))

    def _in_revision(self, deployment: str, inputs: Inputs) -> Iterator[Holding]:
        root = self._roots[deployment]
        for pins in inputs.pins.values():
            for name, variable in pins.variables.items():
                yield _variable_holding(root, name, variable)
            for provider, links in pins.links.items():
                yield Holding(root, f"a link of {provider!r}", _texts([link.content for link in links]))
        given = {name: _texts(value) for name, value in inputs.given.items()}
        for (prefix, *path), text in pem_texts(documents_of(inputs)):
            source = next((name for name, texts in given.items() if text in texts), None)
            where = f"the given variable {source!r}" if source else "/".join([prefix, *path])
            yield Holding(root, where, (text,), fix=_BY_HAND)
        for name in inputs.given_read:
            yield Holding(root, f"the given variable {name!r}", given[name], fix=None if inputs.parent else _BY_HAND)

    def _in_store(self, deployment: str) -> Iterator[Holding]:
        """The stored values that the deployment would get at its next deploy, and that its own plans bring further."""
        if not (inputs := self._in_force.get(deployment)):
            return
        stored = self._shared | self._variables.of(deployment)
        declared = _declared(inputs)
        for name in _pinned(inputs, deployment).keys() & stored.keys():
            if name in declared or scope_of(name, deployment) != SHARED_SCOPE:
                yield _variable_holding(self._roots[deployment], name, stored[name])

    def _on_instances(self, state: DeploymentState) -> Iterator[Holding]:
        """What the instances run. A stopped one does not count, since it is brought up to date when it is started."""
        alike: dict[tuple[str, str], tuple[str, ...]] = {}
        for instance in state.instances:
            is_idle_errand = state.record.groups[instance.group].is_errand and instance.vm is None
            is_stopped = instance.state is not InstanceState.STARTED and instance.jobs is JobState.STOPPED
            if instance.applied is None or is_idle_errand or is_stopped:
                continue
            key = instance.applied.software.key, instance.applied.vm.key
            texts = alike[key] = alike[key] if key in alike else texts_on(instance)
            holder = Holder.SETTLED if instance.jobs is not JobState.UNSETTLED else Holder.UNSETTLED
            root = self._roots[state.name]
            if instance.ignored:
                fix = f"run '{command('-d', state.name, 'unignore', instance.name)}', and rotate again"
                yield Holding(root, f"the ignored instance {instance.name}", texts, holder, fix)
            else:
                yield Holding(root, f"instance group {instance.group!r}", texts, holder)


def texts_on(instance: Instance) -> tuple[str, ...]:
    """The texts with certificates or keys that were last applied to an instance."""
    spec = instance.applied
    return _texts([spec.vm.env, *(job.context for job in spec.software.jobs)]) if spec else ()


def texts_in_force(store: Store, deployment: str) -> tuple[str, ...]:
    """The texts with certificates or keys in a deployment's revision in force."""
    if not (revision := store.revisions.in_force(deployment)):
        return ()
    inputs = store.revisions.inputs(revision)
    values = [variable.value for variable in _pinned(inputs, deployment).values()]
    linked = [link.content for links in inputs.pins[deployment].links.values() for link in links]
    return _texts([values, linked, inputs.given_used, documents_of(inputs)])


def _variable_holding(root: str, name: str, variable: StoredVariable) -> Holding:
    if variable.options_digest == SET_BY_HAND:
        return Holding(root, f"variable {name!r}, which was set by hand,", _texts(variable.value), fix=_BY_HAND)
    return Holding(root, f"variable {name!r}", _texts(variable.value), Holder.VARIABLE)


def _texts(node: Any) -> tuple[str, ...]:
    return tuple(text for _, text in pem_texts(node))


def _pinned(inputs: Inputs, deployment: str) -> Mapping[str, StoredVariable]:
    return inputs.pins[deployment].variables


def _declared(inputs: Inputs) -> set[str]:
    texts = [inputs.manifest, *(config.text for config in inputs.configs if config.type == RUNTIME)]
    return {str(entry.get("name")) for text in texts for entry in declared_entries(load(text, "", is_stored=True))}


def _mentions(node: Any, secrets: Collection[Any]) -> bool:
    if isinstance(node, Mapping | list | tuple):
        return any(_mentions(item, secrets) for item in (node.values() if isinstance(node, Mapping) else node))
    return isinstance(node, str) and any(str(secret).strip() in node for secret in secrets)
