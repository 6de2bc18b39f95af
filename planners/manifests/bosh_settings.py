"""The keys of BOSH's director config that are no setting here, and what a director does instead."""

from typing import Any

_NEVER = object()
_OWN_NATS = "the director runs NATS itself, at --nats-address"
_OWN_BLOBS = "the director serves its blobs itself, at --blob-address"
_LOGS = "the server logs to its standard error, and each task to its own files"
_BOOTSTRAP = "every agent's first NATS credentials are replaced once it has booted"
_KEPT_TASKS = "the newest 'max_tasks' tasks keep their logs, whatever their age"

WITHOUT_EFFECT: dict[str, tuple[Any, str]] = {
    "audit_log_path": (_NEVER, "'director events' has who did what"),
    "blobstore": (_NEVER, _OWN_BLOBS),
    "cloud": (_NEVER, "name the CPI with --cloud, or in a CPI config"),
    "cpi": (_NEVER, "each CPI is spoken to in the newest version of the API that it has, up to 3"),
    "db": (_NEVER, "name the database with --database"),
    "dir": (_NEVER, "name the state folder with --state"),
    "director_certificate_expiry_json_path": (_NEVER, "the director keeps its own certificates"),
    "enable_nats_delivered_templates": (True, "rendered files go to agents in a message wherever they fit in one"),
    "enable_short_lived_nats_bootstrap_credentials": (True, _BOOTSTRAP),
    "enable_short_lived_nats_bootstrap_credentials_compilation_vms": (True, _BOOTSTRAP),
    "enable_virtual_delete_vms": (False, "a VM is deleted in the cloud; 'cloud-check' can forget one instead"),
    "health_monitor": (_NEVER, "'director serve' watches the VMs itself"),
    "ignore_missing_gateway": (_NEVER, "the cloud config's rules are the same on every director"),
    "log_access_events": (False, _LOGS),
    "logging": (_NEVER, _LOGS),
    "mbus": (_NEVER, _OWN_NATS),
    "metrics_server": (_NEVER, "'director serve' has its metrics at /metrics"),
    "nats": (_NEVER, _OWN_NATS),
    "networks": ({"enable_cpi_management": False}, "managed networks are not supported"),
    "parallel_problem_resolution": (True, "repairs run as many at once as each group's 'max_in_flight' allows"),
    "port": (_NEVER, "give 'director serve' its address with --listen"),
    "puma_workers": (_NEVER, "give 'director serve' its number of workers with --workers"),
    "record_events": (True, "events are always recorded"),
    "runtime": (_NEVER, "it describes the VM of a BOSH director"),
    "scan_and_fix": ({"auto_fix_stateful_nodes": True}, "a resurrection config says which VMs are rebuilt"),
    "tasks_deployments_retention_period": (_NEVER, _KEPT_TASKS),
    "tasks_retention_period": (_NEVER, _KEPT_TASKS),
    "uuid": (_NEVER, "a state has its own UUID"),
    "verify_multidigest_path": (_NEVER, "the director checks digests itself"),
    "version": (_NEVER, "it is the version of a BOSH director"),
}
"""For each key, the value that says what happens anyway, and the explanation for any other."""

OWN_AGENT_ENV = {"blobstores": _OWN_BLOBS, "mbus": _OWN_NATS}
"""The keys of `agent.env.bosh` that the director fills in for each agent."""
