"""Takes secrets out of what agents, jobs and clouds say, and the server's own paths out of what it answers."""

import re
import time
from collections.abc import Mapping
from pathlib import Path
from tempfile import gettempdir

from director.credentials.store import outside_store
from director.system.foreign_text import redacted
from models.store import Store
from models.variables import CONFIGS_SCOPE, SHARED_SCOPE
from planners.deployments.history import Revision, still_needed
from planners.documents import load
from planners.domain.specs import HAS_PINS
from planners.errors import DirectorError
from planners.secrecy import REDACTED, SECRET_NAME, secrets_in
from planners.variables.generation import SET_BY_HAND, StoredVariable
from planners.variables.pins import Version, versions_in

_SIGNATURE = re.compile(r"(?<=\?signature=)[0-9a-f]{64}")
"""The signature in a wait condition's URL, with which anyone could approve a deploy."""
_WITHHELD = "(withheld: without the database, its secrets cannot be taken out)"
_WITHHELD_OUTSIDE = "(withheld: without the config server, its secrets cannot be taken out)"
_PAUSE_AFTER_OUTAGE_SECONDS = 30
_PUBLIC_PARTS = ("ca", "certificate", "public_key", "public_key_fingerprint", "username")


class Redactor:
    """Takes a deployment's secrets, and control characters, out of a text.

    A secret is the value of a variable, or one that a manifest or config has under a key that names it as such. A run
    stores revisions as it goes, for its own plan and for a rollback, so each use first looks for new ones.

    With `only_credentials`, a variable is a secret only if it was generated, or is named or placed like a credential.
    That suits output which is wanted for its own sake, and in which a domain or a certificate must stay readable.
    """

    def __init__(self, store: Store, deployment: str, only_credentials: bool = False) -> None:
        self._store = store
        self._only_credentials = only_credentials
        self._public = _PUBLIC_PARTS if only_credentials else ()
        self._revisions: dict[str, list[Revision]] = {deployment: []}
        """The revisions read so far, of the deployment and of those that are nested in it or linked to."""
        self._found: set[str] = set()
        self._secrets: list[str] = []
        self._pinned: set[Version] = set()
        """The versions in a config server whose values are not among the secrets yet."""
        self._partly_secret: set[Version] = set()
        """Likewise those of which only the parts that are named like a secret count."""
        self._retry_at = 0.0

    def __call__(self, text: str) -> str:
        if not text.strip():
            return redacted(text, ())
        try:
            self._catch_up()
        except DirectorError:  # The caller must still learn how its call ended.
            return _WITHHELD
        if (self._pinned or self._partly_secret) and not self._read_pinned():
            return _WITHHELD_OUTSIDE
        return _SIGNATURE.sub(REDACTED, redacted(text, self._secrets))

    def _catch_up(self) -> None:
        read = dict(self._revisions)
        names = list(read)
        for name in names:
            revisions, seen = self._store.revisions.of(name), read.get(name, [])
            new = [revision for revision in revisions if not seen or revision.number > seen[-1].number]
            if not seen:
                self._read_instances(name)
            names += self._read_revisions(new, still_needed(revisions, for_rollback=False)).difference(names)
            read[name] = revisions
        if read != self._revisions or not (self._secrets or any(read.values())):
            shared = self._store.variables.of(SHARED_SCOPE) | self._store.variables.of(CONFIGS_SCOPE)
            self._take_variables(shared)
            self._secrets = sorted(self._found, key=len, reverse=True)
            self._pinned |= versions_in(self._secrets)
        self._revisions = read

    def _read_pinned(self) -> bool:
        """Takes the pinned values from the config server. False if it cannot be asked now."""
        if time.monotonic() < self._retry_at:
            return False
        try:
            if outside := outside_store(self._store):
                self._found.update(secrets_in(outside.secrets(self._pinned), public=self._public))
                self._found.update(secrets_in(outside.secrets(self._partly_secret), False, self._public))
        except DirectorError:
            self._retry_at = time.monotonic() + _PAUSE_AFTER_OUTAGE_SECONDS
            return False
        self._secrets, self._pinned, self._partly_secret = sorted(self._found, key=len, reverse=True), set(), set()
        return True

    def _read_revisions(self, revisions: list[Revision], recent: list[Revision]) -> set[str]:
        """Take the variables of each, and the documents of the `recent` ones. Returns the deployments they name."""
        related: set[str] = set()
        parsed = {revision.digest for revision in recent}
        for revision in {revision.digest: revision for revision in revisions}.values():
            inputs = self._store.revisions.inputs(revision)
            given = [v for name, v in inputs.given.items() if not self._only_credentials or name in inputs.credentials]
            self._found.update(secrets_in(given, public=self._public))
            for name, pins in inputs.pins.items():
                self._take_variables(pins.variables)
                related.update([name, *pins.links])
            if revision.digest in parsed:
                texts = inputs.manifest, *(config.text for config in inputs.configs)
                self._found.update(secrets_in([load(text, "") for text in texts], all_secret=False))
        return related

    def _take_variables(self, variables: Mapping[str, StoredVariable]) -> None:
        for name, variable in variables.items():
            was_generated = variable.options_digest not in ("", SET_BY_HAND)
            is_whole_secret = not self._only_credentials or was_generated or bool(SECRET_NAME.search(name))
            self._found.update(secrets_in(variable.value, is_whole_secret, self._public))
            if not is_whole_secret:
                self._partly_secret |= versions_in(variable.value)

    def _read_instances(self, deployment: str) -> None:
        """Take what its instances run. One that is stopped or ignored may be many revisions behind."""
        if self._store.deployments.stamps([deployment]):
            specs = [i.applied for i in self._store.deployments.get(deployment).instances if i.applied]
            jobs = {job.key: job.context for spec in specs for job in spec.software.jobs}
            environments = {spec.vm.key: spec.vm.env for spec in specs}
            self._found.update(secrets_in([*jobs.values(), *environments.values()], all_secret=False))
            if not self._only_credentials:
                self._pinned |= versions_in([context for context in jobs.values() if HAS_PINS in context])


class Redactors:
    """Redacts for any deployment. A nested one has the redactor of its root, which knows the whole tree."""

    def __init__(self, store: Store, only_credentials: bool = False) -> None:
        self._store = store
        self._only_credentials = only_credentials
        self._made: dict[str, Redactor] = {}

    def redact(self, deployment: str | None, text: str) -> str:
        if deployment is None:
            return redacted(text, ())
        if deployment not in self._made:
            store = self._store
            try:
                self._made[deployment] = Redactor(store, store.deployments.root(deployment), self._only_credentials)
            except DirectorError:
                return _WITHHELD
        return self._made[deployment](text)


def without_paths(text: str, state: Path) -> str:
    """Replaces the paths of the state folder and of scratch folders with STATE and TMPDIR, as in the manual."""
    if "/" not in text:
        return text
    folders = "|".join(re.escape(str(folder)) for folder in (state, state.resolve()))
    text = re.sub(rf"(?<![\w./-])({folders})(?![\w-]|\.\w)", "STATE", text)
    return re.sub(rf"(?<![\w./-]){re.escape(gettempdir())}/director-\w{{8}}(?![\w-])(/tmp\w{{8}}\b)?", "TMPDIR", text)
