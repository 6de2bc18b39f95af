"""The trust invariant of a CA's rotation, on random hierarchies and with random interruptions."""

import random
from collections import defaultdict
from itertools import count, product

import pytest

from planners.variables.definitions import UpdateMode, VariableDefinition
from planners.variables.generation import resolve_variables
from planners.variables.pem import MARK, CertificateFacts, certificates_in, own_certificate
from planners.variables.rotation import Declared, Phase, Rotation, follow, signers
from planners.variables.rotation_progress import Holder, Holding, next_step, providers_first


class ToyPki:
    """Issues certificates that are only serial numbers, and remembers who issued each."""

    def __init__(self):
        self._serials, self.issuers, self.cas, self.keys = count(), {}, set(), {}

    def generate(self, definition, options, ca):
        serial = next(self._serials)
        certificate = f"{MARK}\n{serial}\n-----END CERTIFICATE-----\n"
        issuer = self.issuers[certificate] = own_certificate(ca) if ca else certificate
        self.keys[certificate] = f"-----BEGIN KEY {serial}-----"
        assert not ca or ca["private_key"] == self.keys[issuer]
        self.cas |= {certificate} if options.get("is_ca") else set()
        return {"ca": issuer, "certificate": certificate, "private_key": self.keys[certificate]}

    def read(self, certificate):
        return CertificateFacts("", 0, "", certificate in self.cas)

    def signs(self, ca, certificate):
        return self.issuers[certificate] == ca

    def accepts(self, verifier, presenter):
        trusted, (certificate, *chain) = certificates_in(verifier[0]), certificates_in(presenter[1])
        if presenter[2] != self.keys[certificate]:
            return False
        while self.issuers[certificate] not in trusted:
            if self.issuers[certificate] not in chain or self.issuers[certificate] == certificate:
                return False
            certificate = self.issuers[certificate]
        return True


class World:
    """Deployments under one shared root. Each instance runs what it trusts, the chain that it presents, and a key."""

    def __init__(self, seed):
        self.dice, self.pki, self.rotation = random.Random(seed), ToyPki(), None
        self.definitions, self.wiring = defaultdict(dict), defaultdict(list)
        self.stored, self.in_force, self.running = {}, {}, {}
        self.names = [f"d{number}" for number in range(self.dice.randint(1, 3))]
        self.declare("d0", "/root", None, is_ca=True)
        for name in self.names:
            for _ in range(self.dice.randint(1, 3)):
                self.grow(name)
            self.roll_out(name, self.plan(name))

    def declare(self, deployment, name, signer, is_ca):
        options = {"is_ca": is_ca} | ({"ca": signer} if signer else {})
        mode = self.dice.choice([UpdateMode.NO_OVERWRITE, UpdateMode.CONVERGE])
        self.definitions[deployment][name] = VariableDefinition(name, "certificate", options, mode)

    def grow(self, deployment):
        """Adds an instance with a leaf of its own, below up to two intermediates."""
        number, path = len(self.wiring[deployment]), ["/root"]
        depth = self.dice.randint(0, 2)
        for level in range(depth + 1):
            path.append(f"{deployment}-{number}-{level}")
            self.declare(deployment, path[-1], path[-2], is_ca=level < depth)
        trust = self.dice.choice([("/root", "certificate"), ("/root", "ca"), (path[1], "ca")])
        above = [self.dice.choice([(path[i], "certificate"), (path[i + 1], "ca")]) for i in range(depth, 0, -1)]
        self.wiring[deployment].append(([trust], [(path[-1], "certificate"), *above], [(path[-1], "private_key")]))

    def plan(self, deployment):
        """Settles and stores a deployment's variables as a deploy does."""
        definitions = list(self.definitions[deployment].values())
        signing = signers(self.rotation, self.stored) if self.rotation else {}
        pending = [each for each in definitions if each.name not in signing]
        self.stored |= resolve_variables(pending, self.stored | signing, {}, self.pki.generate)
        if self.rotation:
            declared = Declared(deployment, definitions, self.stored, {}, self.pki.generate)
            self.rotation, changed = follow(self.rotation, declared, self.pki)
            self.stored |= changed
        values = {name: self.stored[name] for name in ("/root", *self.definitions[deployment])}
        specs = [
            tuple("".join(values[name].value[key] for name, key in parts) for parts in wiring)
            for wiring in self.wiring[deployment]
        ]
        return values, specs

    def roll_out(self, deployment, planned, may_die=False):
        updates = list(enumerate(planned[1]))
        for index, spec in self.dice.sample(updates, len(updates)):
            if may_die and self.dice.random() < 0.2:
                return
            self.running[deployment, index] = spec
            assert all(self.pki.accepts(*pair) for pair in product(self.running.values(), repeat=2))
        self.in_force[deployment] = planned

    def holdings(self):
        found = [Holding(name, "instance", spec) for (name, _), spec in self.running.items()]
        for name, (values, _) in self.in_force.items():
            for variable in (*values.values(), *(self.stored[each] for each in self.definitions[name])):
                found.append(Holding(name, "variable", tuple(variable.value.values()), Holder.VARIABLE))
        return found

    def interfere(self):
        name, event = self.dice.choice(self.names), self.dice.choice(["deploy", "grow", "recreate", "rollback", None])
        if event == "grow" and len(self.wiring[name]) < 4:
            self.grow(name)
        if event in ("deploy", "grow"):
            self.roll_out(name, self.plan(name), may_die=event == "deploy")
        if event == "rollback":
            self.stored |= {key: value for key, value in self.in_force[name][0].items() if key != "/root"}
        if event in ("recreate", "rollback"):
            self.roll_out(name, self.in_force[name], may_die=True)

    def rotate(self, aborts):
        self.rotation = Rotation("", "/root", Phase.TRUST, self.stored["/root"])
        for _ in range(200):
            step = next_step(self.rotation, self.holdings(), self.pki)
            if not step.behind:
                return
            self.rotation = step.rotation
            name = self.dice.choice(sorted(step.deployments)) if self.rotation.replacements else "d0"
            self.roll_out(name, self.plan(name), may_die=True)
            if aborts and not self.rotation.is_aborted:
                self.roll_out(self.names[-1], self.plan(self.names[-1]), may_die=True)
                self.rotation = self.rotation.aborted()
            self.interfere()
        raise AssertionError("the rotation does not end")


@pytest.mark.parametrize("first", range(0, 40, 10))
def test_any_two_instances_trust_each_other_at_every_moment_and_the_old_ca_goes(first):
    for seed in range(first, first + 10):
        world = World(seed)
        before, issued = dict(world.running), set(world.pki.issuers)

        world.rotate(aborts=False)

        assert issued.isdisjoint(certificates_in("".join(map("".join, world.running.values())))), seed
        assert not any(world.pki.accepts(*pair) for pair in product(world.running.values(), before.values())), seed


def test_an_aborted_rotation_keeps_the_trust_and_leaves_only_the_old_ca():
    for seed in range(10):
        world = World(seed)
        root = world.stored["/root"].value["certificate"]

        world.rotate(aborts=True)

        assert {trust for trust, _, _ in world.running.values()} == {root}, seed


def test_providers_are_rolled_out_first_even_if_some_form_a_cycle():
    providers = {"a": ["c"], "b": ["a", "gone"], "c": ["d"], "d": ["c"]}

    assert providers_first("abcd", providers) == ["d", "c", "a", "b"]
