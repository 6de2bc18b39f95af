"""Decides what a CA's rotation does next, from the certificates that are really in use.

No step is remembered. A phase begins only when nothing is behind the one before, so a rotation can be killed anywhere,
and whatever happens between two of its runs is taken into account.
"""

from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import field, replace
from enum import StrEnum

from planners.codes import Code
from planners.errors import DirectorError, Problem
from planners.frozen import frozen
from planners.variables.pem import X509, certificates_in, own_certificate
from planners.variables.rotation import Phase, Rotation

_NEXT = {Phase.TRUST: Phase.REISSUE, Phase.REISSUE: Phase.DROP}
_AIMS = {
    Phase.TRUST: "phase 1 of 3 (trust both CAs)",
    Phase.REISSUE: "phase 2 of 3 (issue the certificates again)",
    Phase.DROP: "phase 3 of 3 (drop the old CA)",
}


class Holder(StrEnum):
    VARIABLE = "variable"
    SETTLED = "settled"
    """A link, or an instance whose last update has finished."""
    UNSETTLED = "unsettled"
    """An instance whose last update did not finish, so that its record may be wrong."""


@frozen
class Holding:
    """The certificates and keys in one place: a variable, a link, a manifest or an instance."""

    deployment: str
    """The deployment whose rollout updates it."""
    where: str
    texts: tuple[str, ...] = field(repr=False)
    holder: Holder = Holder.SETTLED
    fix: str | None = None
    """What the operator must do about it, if no rollout can change it."""


@frozen
class RotationStep:
    """The deployments to roll out next, in the phase of `rotation`. With none, the rotation is complete."""

    rotation: Rotation
    behind: tuple[Holding, ...]

    @property
    def deployments(self) -> set[str]:
        """The deployments that a rollout would bring further."""
        return {holding.deployment for holding in self.behind if holding.fix is None}


def aim_of(rotation: Rotation) -> str:
    """Names the phase that a CA's rotation is in."""
    return "its abort (drop the new CA)" if rotation.is_aborted else _AIMS[rotation.phase]


def next_step(rotation: Rotation, holdings: Sequence[Holding], x509: X509) -> RotationStep:
    """Finds the first phase, from the rotation's own on, that something is behind."""
    while True:
        behind = tuple(holding for holding in holdings if is_behind(rotation, holding, x509))
        if behind or rotation.phase not in _NEXT:
            return RotationStep(rotation, behind)
        rotation = replace(rotation, phase=_NEXT[rotation.phase])


def is_behind(rotation: Rotation, holding: Holding, x509: X509) -> bool:
    """Whether something has yet to reach the rotation's phase."""
    olds = old_certificates(rotation)
    if holding.holder is Holder.UNSETTLED and is_involved(holding, {*olds, *filter(None, rotation.replacing)}, x509):
        return True
    return any(_is_text_behind(rotation, text, holding.holder, olds, x509) for text in holding.texts)


def is_out_of_step(rotation: Rotation, holding: Holding, x509: X509) -> bool:
    """Whether something is neither in the rotation's phase nor in the one before, so that others may not trust it."""
    before = [replace(rotation, phase=phase) for phase, following in _NEXT.items() if following is rotation.phase]
    return bool(before) and all(is_behind(each, holding, x509) for each in (rotation, *before))


def _is_text_behind(rotation: Rotation, text: str, holder: Holder, olds: Collection[str], x509: X509) -> bool:
    found = certificates_in(text)
    wanted = rotation.arranged(found)
    if set(found) != set(wanted) or (holder is Holder.VARIABLE and list(dict.fromkeys(found)) != wanted):
        return True
    outdated = [each for each in found if each not in rotation.replacing and _descends(each, olds, x509)]
    if rotation.phase is Phase.TRUST:
        # A leaf stays as it is in this phase, but each CA needs its successor.
        return any(each in olds or _is_ca(each, x509) for each in outdated)
    old_keys = (str(each.old.value.get("private_key") or "").strip() for each in rotation.replacements)
    return bool(outdated) or any(key and key in text for key in old_keys)


def old_certificates(rotation: Rotation) -> set[str]:
    return {own_certificate(rotation.old.value) or "", *(each.old_certificate for each in rotation.replacements)}


def with_intermediates(cas: Iterable[str], certificates: Iterable[str], x509: X509) -> set[str]:
    """Some CAs, with those among `certificates` that they have issued, directly or through others."""
    family = set(cas)
    others = {each for each in set(certificates) if _is_ca(each, x509)}
    while below := {each for each in others - family if _descends(each, family, x509)}:
        family |= below
    return family


def is_involved(holding: Holding, cas: Collection[str], x509: X509) -> bool:
    """Whether something holds one of these CAs, or a certificate that one of them has issued."""
    return any(_descends(each, cas, x509) for each in certificates_in("".join(holding.texts)))


def obstacles(rotation: Rotation, holdings: Iterable[Holding], outcome: str) -> DirectorError:
    """The error for what holds a rotation back. `outcome` says what has become of the rotation."""
    what = "its old value" if rotation.phase is Phase.REPLACE else "certificates that a rollout does not replace"
    undeclared = "declare them under 'variables' in the deployment that they come from, deploy it, and rotate again"
    problems = (
        Problem(
            Code.RotationBlocked,
            f"{rotation.name!r} {outcome}: in {holding.deployment!r}, {holding.where} has {what}",
            holding.fix or undeclared,
        )
        for holding in holdings
    )
    return DirectorError.of(dict.fromkeys(problems))


def providers_first(deployments: Iterable[str], providers: Mapping[str, Collection[str]]) -> list[str]:
    """Orders deployments so that each comes after those that it takes links or variables from, cycles apart."""
    wanted, seen, order = set(deployments), set(), []

    def visit(name: str) -> None:
        if name not in seen:
            seen.add(name)
            for provider in sorted(providers.get(name, ())):
                visit(provider)
            order.append(name)

    for name in sorted(wanted):
        visit(name)
    return [name for name in order if name in wanted]


def _descends(certificate: str, cas: Collection[str], x509: X509) -> bool:
    return certificate in cas or any(x509.signs(ca, certificate) for ca in cas)


def _is_ca(certificate: str, x509: X509) -> bool:
    facts = x509.read(certificate)
    return bool(facts and facts.is_ca)
