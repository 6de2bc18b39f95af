"""The `aliases` of a provided link."""

from planners.domain.dns import DnsAlias
from planners.manifests.sections import Section

_CHOICES = {
    "health_filter": ("smart", "healthy", "unhealthy", "all"),
    "initial_health_check": ("asynchronous", "synchronous"),
    "placeholder_type": ("uuid", "index", "az", "network"),
}


def read_aliases(entry: Section) -> tuple[DnsAlias, ...]:
    """Reads the aliases in an entry of `provides`. A stored manifest, which nobody can edit, only loses faulty ones."""
    aliases = []
    for section in entry.for_new_rule().sections("aliases", "alias", named_by="domain"):
        section.allow(("domain", *_CHOICES))
        domain = section.text("domain", required=True)
        options = {key: section.choice(key, choices) for key, choices in _CHOICES.items()}
        if domain and not section.has_errors:
            aliases.append(DnsAlias(domain, **options))
    return tuple(aliases)
