"""The phases of a rotation, and the values that variables have in each.

A CA is replaced in three phases. Instances that are in the same phase, or in neighbouring ones, trust each other:

| Phase   | A CA's `certificate` | A CA's key | Every `ca` | Leaves are issued by |
|---------|----------------------|------------|------------|----------------------|
| trust   | old, new             | old        | old, new   | old                  |
| reissue | new, old             | new        | new, old   | new                  |
| drop    | new                  | new        | new        | new                  |

The CAs below the rotated one are replaced in the same phases. `rotation_progress` says when a phase may begin.
"""

from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import field, replace
from enum import StrEnum
from functools import cached_property
from typing import Any

from planners.digests import digest
from planners.frozen import frozen
from planners.variables.definitions import VariableDefinition
from planners.variables.generation import Generate, StoredVariable, in_generation_order, make_variable
from planners.variables.pem import X509, bundle, certificates_in, own_certificate


class Phase(StrEnum):
    REPLACE = "replace"
    """The only phase of a variable that is not a CA."""
    TRUST = "trust"
    REISSUE = "reissue"
    DROP = "drop"


@frozen
class Replacement:
    """A CA that is being replaced, and its successor."""

    old: StoredVariable
    new: StoredVariable

    @cached_property
    def old_certificate(self) -> str:
        return own_certificate(self.old.value) or ""

    @cached_property
    def new_certificate(self) -> str:
        return own_certificate(self.new.value) or ""


@frozen
class Rotation:
    """A rotation that has begun and has not ended."""

    scope: str
    """The deployment that the variable belongs to. It is empty for a name that starts with `/`."""
    name: str
    phase: Phase
    old: StoredVariable = field(repr=False)
    """The variable as it was before."""
    replacements: tuple[Replacement, ...] = field(default=(), repr=False)
    """The CA and those below it. Each is added by the first plan of a deployment that declares it."""
    is_aborted: bool = False

    @cached_property
    def replacing(self) -> dict[str | None, Replacement]:
        """The replacements, each under its old certificate and under its new one."""
        by_old: dict[str | None, Replacement] = {each.old_certificate: each for each in self.replacements}
        return by_old | {each.new_certificate: each for each in self.replacements}

    def is_of(self, deployment: str, name: str) -> bool:
        return name == self.name and self.scope in ("", deployment)

    def aborted(self) -> "Rotation":
        """The rotation that undoes the trust phase. No leaf has a new CA yet, so those can simply be dropped."""
        backwards = tuple(Replacement(each.new, each.old) for each in self.replacements)
        return replace(self, phase=Phase.DROP, old=backwards[0].old, replacements=backwards, is_aborted=True)

    def signer(self, replacement: Replacement) -> StoredVariable:
        """Of a CA and its successor, the one that issues certificates in this phase."""
        return replacement.old if self.phase is Phase.TRUST else replacement.new

    def arranged(self, certificates: Iterable[str]) -> list[str]:
        """A list of trusted certificates as it is in this phase, with the signing one of each pair first."""
        result = []
        for certificate in certificates:
            pair = self.replacing.get(certificate)
            if pair is None:
                result.append(certificate)
            elif self.phase is Phase.TRUST:
                result += [pair.old_certificate, pair.new_certificate]
            elif self.phase is Phase.REISSUE:
                result += [pair.new_certificate, pair.old_certificate]
            else:
                result.append(pair.new_certificate)
        return list(dict.fromkeys(result))

    def involves(self, value: Any) -> bool:
        """Whether a variable's value has one of the CAs that are being replaced, or a successor."""
        return isinstance(value, Mapping) and any(
            not self.replacing.keys().isdisjoint(certificates_in(value.get(key))) for key in ("ca", "certificate")
        )


def signers(rotation: Rotation, variables: Mapping[str, StoredVariable]) -> dict[str, StoredVariable]:
    """The variables that are CAs of a rotation, each as the single CA that issues certificates in its phase."""
    pairs = {name: rotation.replacing.get(own_certificate(variable.value)) for name, variable in variables.items()}
    return {name: rotation.signer(pair) for name, pair in pairs.items() if pair}


@frozen
class Declared:
    """A deployment's variables, with what it takes to generate them again."""

    deployment: str
    definitions: Sequence[VariableDefinition]
    """The definitions of the variables that may change."""
    variables: Mapping[str, StoredVariable] = field(repr=False)
    given: Mapping[str, Any] = field(repr=False)
    generate: Generate

    @property
    def known(self) -> dict[str, Any]:
        return {name: variable.value for name, variable in self.variables.items()} | dict(self.given)

    @property
    def in_order(self) -> list[VariableDefinition]:
        generated = [each for each in self.definitions if each.name not in self.given]
        return in_generation_order(generated, self.known)


def follow(rotation: Rotation, declared: Declared, x509: X509) -> tuple[Rotation, dict[str, StoredVariable]]:
    """Brings a deployment's variables into a rotation's phase, whichever phase they are in.

    Returns the rotation with the successors that had to be generated, and the variables that change.
    """
    changed = {}
    for definition in declared.in_order:
        variable = declared.variables[definition.name]
        if rotation.phase is Phase.REPLACE:
            is_due = rotation.is_of(declared.deployment, definition.name) and variable.value == rotation.old.value
            followed = _replaced(definition, declared) if is_due else variable
        elif own_certificate(variable.value):
            rotation, followed = _follow_certificate(rotation, definition, declared, x509)
        else:
            continue
        if followed != variable:
            changed[definition.name] = followed
    return rotation, changed


def _replaced(definition: VariableDefinition, declared: Declared) -> StoredVariable:
    """Generates a variable again. A certificate of the same CA keeps the other CAs that it trusts."""
    old, new = declared.variables[definition.name], make_variable(definition, None, declared.known, declared.generate)
    if not (own_certificate(old.value) and own_certificate(new.value)):
        return new
    issuer, trusted = certificates_in(new.value["ca"]), certificates_in(old.value.get("ca"))
    return _with_certificates(new, "ca", [*issuer, *trusted]) if set(issuer) < set(trusted) else new


def _follow_certificate(
    rotation: Rotation, definition: VariableDefinition, declared: Declared, x509: X509
) -> tuple[Rotation, StoredVariable]:
    variable = declared.variables[definition.name]
    certificate = own_certificate(variable.value) or ""
    if pair := rotation.replacing.get(certificate):
        return rotation, _both(rotation, pair)

    issuer = _issuer(rotation, definition, declared, x509)
    is_outdated = issuer is not None and not x509.signs(issuer.new_certificate, certificate)
    is_subject = not rotation.replacements and rotation.is_of(declared.deployment, definition.name)
    facts = x509.read(certificate)
    if is_subject or (is_outdated and facts and facts.is_ca):
        pair = Replacement(variable, _successor(definition, declared, rotation, x509))
        rotation = replace(rotation, replacements=(*rotation.replacements, pair))
        return rotation, _both(rotation, pair)

    trusted = certificates_in(variable.value.get("ca"))
    if is_outdated and rotation.phase is not Phase.TRUST:
        variable = _generated(definition, declared, rotation)
        trusted = certificates_in(variable.value["ca"]) + trusted
    if issuer:
        trusted = [issuer.new_certificate] if rotation.phase is Phase.DROP else [*trusted, issuer.new_certificate]
    return rotation, _with_certificates(variable, "ca", rotation.arranged(trusted))


def _issuer(rotation: Rotation, definition: VariableDefinition, declared: Declared, x509: X509) -> Replacement | None:
    """The CA of the rotation that has issued a certificate or, by its definition, should have.

    One that an even older CA has issued joins the rotation only in the trust phase, since it needs that phase too.
    """
    value = declared.variables[definition.name].value
    certificate = own_certificate(value) or ""
    for pair in rotation.replacements:
        if x509.signs(pair.old_certificate, certificate):
            return pair
    if definition.ca and (rotation.phase is Phase.TRUST or rotation.involves(value)):
        return rotation.replacing.get(own_certificate(declared.known.get(definition.ca)))
    return rotation.replacing.get(next(iter(certificates_in(value.get("ca"))), None))


def _generated(definition: VariableDefinition, declared: Declared, rotation: Rotation) -> StoredVariable:
    """Generates a variable, with each CA of the rotation standing for its successor."""
    known = declared.known
    for name, value in known.items():
        if pair := rotation.replacing.get(own_certificate(value)):
            known[name] = pair.new.value
    return make_variable(definition, None, known, declared.generate)


def _successor(definition: VariableDefinition, declared: Declared, rotation: Rotation, x509: X509) -> StoredVariable:
    """Generates the successor of a CA.

    Two CAs with one subject are told apart by their key ids. Certificates from older tools lack those, and OpenSSL
    would then try only one of the two, so their CA's successor gets a subject of its own.
    """
    ca = own_certificate(declared.variables[definition.name].value) or ""
    others = filter(None, (own_certificate(value) for value in declared.known.values()))
    issued = [x509.read(each) for each in others if each != ca and x509.signs(ca, each)]
    facts = x509.read(ca)
    if facts and facts.has_key_id and all(each and each.has_issuer_key_id for each in issued):
        return _generated(definition, declared, rotation)

    def generate(definition: VariableDefinition, options: Mapping[str, Any], issuer: Any) -> Any:
        unit = f"{options.get('organization_unit', '')} {digest(ca)[:8]}".strip()
        return declared.generate(definition, {**options, "organization_unit": unit}, issuer)

    return _generated(definition, replace(declared, generate=generate), rotation)


def _both(rotation: Rotation, pair: Replacement) -> StoredVariable:
    """The value of a CA that is being replaced."""
    variable = rotation.signer(pair)
    sides = [variable] if rotation.phase is Phase.DROP else [variable, pair.old, pair.new]
    for key in ("certificate", "ca"):
        listed = certificates_in("".join(str(side.value.get(key)) for side in sides))
        variable = _with_certificates(variable, key, rotation.arranged(listed))
    return variable


def _with_certificates(variable: StoredVariable, key: str, certificates: list[str]) -> StoredVariable:
    if certificates_in(variable.value.get(key)) == certificates:
        return variable
    return replace(variable, value={**variable.value, key: bundle(certificates)})


def reissue_retired(
    declared: Declared, retired: Callable[[], Collection[str]], x509: X509
) -> dict[str, StoredVariable]:
    """Issues again the certificates that have missed their CA's rotation, because no manifest declared them then.

    `retired` lists the CAs that rotations have dropped. It is called only if a certificate and its CA disagree.
    """
    known, changed = declared.known, {}
    replaced: set[str] = set()
    for definition in declared.in_order:
        variable, ca = declared.variables[definition.name], known.get(definition.ca or "")
        if not (isinstance(variable.value, Mapping) and isinstance(ca, Mapping)):
            continue
        if variable.value.get("ca") == ca.get("certificate"):
            continue
        certificate, issuer = own_certificate(variable.value), own_certificate(ca)
        others = set(certificates_in(variable.value.get("ca"))).difference(certificates_in(ca.get("certificate")))
        if not (certificate and issuer and others) or (others.isdisjoint(replaced) and others.isdisjoint(retired())):
            continue
        if not x509.signs(issuer, certificate):
            changed[definition.name] = make_variable(definition, None, known, declared.generate)
            known[definition.name] = changed[definition.name].value
            replaced.add(certificate)
        elif not others.isdisjoint(retired()):
            trusted = [each for each in certificates_in(variable.value["ca"]) if each not in retired()]
            changed[definition.name] = _with_certificates(variable, "ca", trusted or [issuer])
    return changed
