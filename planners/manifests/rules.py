"""Reads configs of the type `rules`.

A rule that is misread would protect nothing, so every unknown key is an error.
"""

from collections.abc import Collection, Iterable

from planners.codes import Code
from planners.domain.rules import Hazard, Rule, RuleFilter, RuleScope
from planners.errors import ProblemCollector, suggest
from planners.manifests.sections import Section
from planners.manifests.updates import COUNT_OR_PERCENT, to_count

_LIMITS = ("max_down", "forbid", "approvals")


def read_rules(documents: Iterable[object]) -> tuple[Rule, ...]:
    """Returns the rules of several configs. Raises an error with all their faults."""
    problems, rules = ProblemCollector(), dict[str, Rule]()
    for document in documents:
        config = Section.of(document, "the rules config", problems)
        _allow_only(config, ("rules",))
        for section in config.sections("rules", "rule", required=True):
            rule = _rule(section)
            if rule.name and (other := rules.setdefault(rule.name, rule)) is not rule:
                cause = "another rule has this name" + (f", at {other.at}" if other.at else "")
                section.reject("name", Code.ValidationInvalidValue, cause, "rename one, since an override names a rule")
    problems.raise_errors()
    return tuple(rules.values())


def _rule(section: Section) -> Rule:
    _allow_only(section, ("name", "include", "exclude", *_LIMITS))
    rule = Rule(
        section.name() or "",
        RuleScope(_filter(section.settings("include")), _filter(section.settings("exclude"))),
        section.read("max_down", to_count, COUNT_OR_PERCENT),
        _hazards(section),
        section.integer("approvals", minimum=1) or 0,
        section.start,
    )
    if "=" in rule.name:
        section.reject("name", Code.ValidationInvalidValue, "its name has a '='", "rename it, for RULE=REASON to work")
    if not (section.has_errors or rule.max_down or rule.forbid or rule.approvals):
        section.error(Code.ValidationMissingField, "it limits nothing", f"add one of ({', '.join(_LIMITS)})", rule.at)
    return rule


def _filter(section: Section) -> RuleFilter:
    _allow_only(section, ("deployments", "instance_groups"))
    return RuleFilter(section.texts("deployments"), section.texts("instance_groups"))


def _hazards(section: Section) -> tuple[Hazard, ...]:
    known, found = {hazard.value: hazard for hazard in Hazard}, []
    for word in section.words("forbid"):
        if word.text in known:
            found.append(known[word.text])
        else:
            cause = f"{word.text!r} is nothing that can be forbidden"
            section.error(Code.ValidationInvalidValue, cause, suggest(word.text, known, "remove it"), word.at)
    return tuple(dict.fromkeys(found))


def _allow_only(section: Section, known: Collection[str]) -> None:
    for key in section.values:
        if key not in known:
            fix = suggest(str(key), known, "remove it")
            section.reject(key, Code.ValidationExtraField, f"unknown key {key!r}", fix)
