"""Deployments on the sim cloud whose instances must trust each other, and a check of that with real TLS handshakes."""

import ssl
import tempfile
from contextlib import suppress
from functools import cache
from itertools import product

from director import Operator
from director.workspace import Workspace
from planners.domain.state import JobState
from tests.support.sim_director import group, manifest, write_release

_PROPERTIES = {name: {"default": ""} for name in ("trust", "chain", "key", "secret")}
_FILE = "{{ p('trust') }}{{ p('chain') }}{{ p('key') }}{{ p('secret') }}"
JOBS = {
    "peer": {
        "properties": _PROPERTIES,
        "provides": [{"name": "peer", "type": "peer", "properties": list(_PROPERTIES)}],
        "template": _FILE,
    },
    "guest": {"consumes": [{"name": "peer", "type": "peer"}], "template": _FILE.replace("p(", "link('peer').p(")},
}


def ca(name, signer=None, **more):
    options = {"is_ca": True, "common_name": name} | ({"ca": signer} if signer else {})
    return {"name": name, "type": "certificate", "options": options, **more}


def leaf(name, signer, **more):
    return {"name": name, "type": "certificate", "options": {"ca": signer, "common_name": name}, **more}


def peers(name, trust, tls, count=1, chain="", **properties):
    """A group that trusts `trust`, and presents the variable `tls` followed by `chain`."""
    own = {"trust": trust, "chain": f"(({tls}.certificate)){chain}", "key": f"(({tls}.private_key))"}
    return group(name, count, "peer", own | properties)


def sharing(entry):
    entry["jobs"][0]["provides"] = {"peer": {"as": "shared", "shared": True}}
    return entry


def guests(provider):
    """A group that gets all that it has through a link."""
    entry = group("guests", 1, "guest")
    entry["jobs"][0]["consumes"] = {"peer": {"from": "shared", "deployment": provider}}
    return entry


def cluster(*more_groups, variables=(), **more):
    """Members that trust their own certificate's `ca`, and a client that trusts the CA's `certificate`."""
    groups = peers("members", "((member.ca))", "member", 2), peers("client", "((ca.certificate))", "client")
    declared = [ca("ca"), leaf("member", "ca"), leaf("client", "ca"), *variables]
    return manifest(*groups, *more_groups, variables=declared, **more)


@cache
def accepts(trust, chain, key):
    """Whether a TLS client that trusts `trust` completes a handshake with a server that has `chain` and `key`."""
    server, client = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER), ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    with tempfile.NamedTemporaryFile("w") as file:
        file.write(chain + key)
        file.flush()
        server.load_cert_chain(file.name)
    client.check_hostname = False
    client.verify_flags |= ssl.VERIFY_X509_PARTIAL_CHAIN
    client.load_verify_locations(cadata=trust)
    there, back = ssl.MemoryBIO(), ssl.MemoryBIO()
    asking, answering = client.wrap_bio(back, there), server.wrap_bio(there, back, server_side=True)
    for end in (asking, answering):
        with suppress(ssl.SSLWantReadError):
            end.do_handshake()
    try:
        asking.do_handshake()
    except ssl.SSLCertVerificationError:
        return False
    return True


class Estate:
    """A director that looks at what all instances run whenever a run reports progress, and notes any distrust."""

    def __init__(self, sim):
        self.sim = sim
        self.plans = []
        self._stamps = None
        self.distrust = set()
        self.director = sim.another(Operator(confirm=self._note, progress=self._after_step))
        self.workspace = Workspace(sim.state, sim.database, None, self.director._workspace.options)
        self.director.upload_release(write_release(sim.folder / "tls", JOBS, {}))

    def running(self):
        """The properties of each instance that is not stopped, by `DEPLOYMENT/GROUP/INDEX`."""
        found = {}
        for name, state in self.workspace.store.deployments.all().items():
            for each in state.instances:
                if each.applied and each.jobs is not JobState.STOPPED:
                    [job] = each.applied.software.jobs
                    source = job.context["links"]["peer"] if job.name == "guest" else job.context
                    found[f"{name}/{each.name}"] = source["properties"]
        return found

    def look(self):
        seen, self._stamps = self._stamps, self.workspace.store.deployments.stamps()
        if seen == self._stamps:
            return
        running = {name: its for name, its in self.running().items() if its["chain"]}
        for (one, ours), (other, theirs) in product(running.items(), repeat=2):
            if not accepts(ours["trust"], theirs["chain"], theirs["key"]):
                self.distrust.add((one, other))

    def assert_replaced(self, before):
        """Asserts that trust has never been broken, and that nothing which ran `before` is trusted any more."""
        self.look()
        assert not self.distrust
        for ours, theirs in product(self.running().values(), before.values()):
            assert not accepts(ours["trust"], theirs["chain"], theirs["key"])
            assert not accepts(theirs["trust"], ours["chain"], ours["key"])

    def _after_step(self, progress):
        if progress.state != "in_progress":
            self.look()

    def _note(self, plan):
        self.plans.append(plan)
        return True
