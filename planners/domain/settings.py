"""The settings of a whole director, each under the key that BOSH's director config has for it."""

from collections.abc import Collection, Mapping
from dataclasses import field
from functools import cached_property
from hashlib import sha1
from typing import Any, TypeVar

from planners.frozen import frozen

T = TypeVar("T")
ScheduledJobs = tuple[Mapping[str, Any], ...]
SNAPSHOT_JOB = "SnapshotDeployments"


def setting(key: str, default: T, *, secret: bool = False, choices: Collection[str] = ()) -> T:
    """Declares a field of `Settings` and its dotted key.

    The field's type says how it is read: `bool`, `int`, `str`, `tuple[str, ...]` or `Mapping[str, Any]`, or one of
    these or None. A `secret` is shown only on request.
    """
    metadata: dict[str, Any] = {"key": key, "secret": secret, "choices": choices}
    return field(default_factory=lambda: default, repr=not secret, metadata=metadata)


@frozen(kw_only=True)
class Settings:
    """What `update-settings` has stored. It is kept as a document, so these fields are no part of the stored format."""

    name: str = setting("name", "director")
    """The director's name, which appears in the tags of VMs and disks."""
    resizes_disks: bool = setting("enable_cpi_resize_disk", False)
    """Whether a disk that only grows is resized by the cloud instead of copied."""
    updates_disks: bool = setting("enable_cpi_update_disk", False)
    """Whether any other change to a disk is left to the cloud too."""
    takes_snapshots: bool = setting("snapshots.enabled", False)
    snapshots_to_keep: int = setting("snapshots.keep", 7)
    """How many scheduled snapshots of a disk are kept, and how many from updates. With 0, all are."""
    scheduled_jobs: ScheduledJobs = setting(
        "scheduled_jobs", ({"command": SNAPSHOT_JOB, "schedule": "0 0 7 * * * UTC"},)
    )
    dns_domain_name: str = setting("dns.domain_name", "bosh")
    allows_unresolved_names: bool = setting("dns.allow_unresolved_names", False)
    """Whether DNS names without records are only a warning. BOSH has no such key, and always allows them."""
    local_dns: bool = setting("local_dns.enabled", False)
    """Whether deployments get DNS records, and agents are sent them."""
    dns_includes_index: bool = setting("local_dns.include_index", False)
    use_dns_addresses: bool = setting("local_dns.use_dns_addresses", False)
    """The default of the manifest's feature of that name."""
    trusted_certs: str = setting("trusted_certs", "")
    """The CAs that every VM is to trust, in PEM."""
    flush_arp: bool = setting("flush_arp", False)
    ssh_gateway_host: str | None = setting("default_ssh_options.gateway_host", None)
    ssh_gateway_user: str | None = setting("default_ssh_options.gateway_user", None)
    agent_env: Mapping[str, Any] = setting("agent.env.bosh", {}, secret=True)
    """What lies under the `env.bosh` of every new VM."""
    agent_wait_timeout: int | None = setting("agent.agent_wait_timeout", None)
    generate_vm_passwords: bool = setting("generate_vm_passwords", True)
    remove_dev_tools: bool = setting("remove_dev_tools", False)
    keep_unreachable_vms: bool = setting("keep_unreachable_vms", False)
    max_vm_create_tries: int = setting("max_vm_create_tries", 5)
    default_vm_strategy: str = setting(
        "default_update_vm_strategy", "delete-create", choices=("delete-create", "create-swap-delete")
    )
    allow_errands_on_stopped_instances: bool = setting("allow_errands_on_stopped_instances", False)
    max_threads: int | None = setting("max_threads", None)
    """How many calls to the cloud one run makes at once."""
    max_tasks: int = setting("max_tasks", 2000)
    """How many tasks keep their logs."""
    silenced_warnings: tuple[str, ...] = setting("silence_warnings", ())
    """The codes of the warnings that every plan leaves out. BOSH has no such key."""

    @cached_property
    def trusted_certs_digest(self) -> str:
        """The SHA-1 of the trusted certificates, as BOSH stores it for each VM, or "" if there are none."""
        return sha1(self.trusted_certs.encode(), usedforsecurity=False).hexdigest() if self.trusted_certs else ""

    config_server: bool = setting("config_server.enabled", False)
    """Whether a config server or CredHub keeps the values of variables."""
    config_server_url: str | None = setting("config_server.url", None)
    config_server_ca_cert: str | None = setting("config_server.ca_cert", None)
    config_server_ca_cert_path: str | None = setting("config_server.ca_cert_path", None)
    """A file that `update-settings` reads into `config_server_ca_cert`, so that every server trusts the same CA."""
    config_server_uaa_url: str | None = setting("config_server.uaa.url", None)
    config_server_client_id: str | None = setting("config_server.uaa.client_id", None)
    config_server_client_secret: str | None = setting("config_server.uaa.client_secret", None, secret=True)
    config_server_uaa_ca_cert: str | None = setting("config_server.uaa.ca_cert", None)
    config_server_uaa_ca_cert_path: str | None = setting("config_server.uaa.ca_cert_path", None)
    user_provider: str = setting("user_management.provider", "local", choices=("local", "uaa"))
    uaa_url: str | None = setting("user_management.uaa.url", None)
    uaa_urls: tuple[str, ...] = setting("user_management.uaa.urls", ())
    uaa_ca_cert: str | None = setting("user_management.uaa.ca_cert", None)
    uaa_public_key: str | None = setting("user_management.uaa.public_key", None)
    uaa_symmetric_key: str | None = setting("user_management.uaa.symmetric_key", None, secret=True)

    @property
    def uses_uaa(self) -> bool:
        return self.user_provider == "uaa"
