"""The codes of warnings. A code never changes its name or meaning, since operators silence warnings by it."""

from enum import StrEnum

from planners.frozen import frozen


class WarningCode(StrEnum):
    """The kind of a warning. Each has a row in docs/warnings.md."""

    # Data
    DISK_ORPHANED = "disk-orphaned"
    DISK_EMPTIED = "disk-emptied"
    DISK_SHRINKS = "disk-shrinks"
    DISK_RESTORED = "disk-restored"
    DISK_NOT_RESTORED = "disk-not-restored"
    DISK_UNCHANGED = "disk-unchanged"
    CLOUD_LEFTOVER = "cloud-leftover"

    # Instances and their rollout
    AGENT_SILENT = "agent-silent"
    INSTANCE_BEHIND = "instance-behind"
    INSTANCE_IGNORED = "instance-ignored"
    AZS_UNBALANCED = "azs-unbalanced"
    AWAITS_NEW_VMS = "awaits-new-vms"
    DEPLOYMENT_BEING_DELETED = "deployment-being-deleted"
    ATTEMPT_UNDONE = "attempt-undone"
    TOO_FEW_SIGNALS = "too-few-signals"
    SAFEGUARD_REMOVED = "safeguard-removed"
    VERIFICATION_DEFERRED = "verification-deferred"
    SIGNAL_ADDRESS_CHANGED = "signal-address-changed"
    UNKNOWN_DRAIN_TARGET = "unknown-drain-target"
    RESIZE_CONSUMER = "resize-consumer"
    DNS_UNRESOLVED = "dns-unresolved"

    # Rules
    RULE_OVERRIDDEN = "rule-overridden"
    NEEDS_APPROVAL = "needs-approval"

    # Credentials
    CERTIFICATE_EXPIRING = "certificate-expiring"
    CERTIFICATE_STRANDED = "certificate-stranded"
    ROTATION_UNDER_WAY = "rotation-under-way"
    VARIABLES_KEPT = "variables-kept"
    VARIABLES_MOVED = "variables-moved"
    NEW_VARIABLE_USE = "new-variable-use"
    NESTED_PLACEHOLDER = "nested-placeholder"

    # Manifests, configs and settings
    UNKNOWN_KEY = "unknown-key"
    DUPLICATE_KEY = "duplicate-key"
    NO_EFFECT = "no-effect"
    UNKNOWN_PROPERTY = "unknown-property"
    UNKNOWN_LINK = "unknown-link"
    GLOBAL_PROPERTIES = "global-properties"
    MAX_IN_FLIGHT_ZERO = "max-in-flight-zero"
    UNUSABLE_ADDRESSES = "unusable-addresses"
    STEMCELL_SUBSTITUTED = "stemcell-substituted"
    RELEASE_URL_UNUSED = "release-url-unused"
    ERROR_TOLERATED = "error-tolerated"

    # What an offline plan cannot know
    ASSUMED_STATE = "assumed-state"
    ASSUMED_UNCHANGED = "assumed-unchanged"
    OTHER_DEPLOYMENT = "other-deployment"
    NOT_RENDERED = "not-rendered"
    FLOATING_VERSION = "floating-version"
    MISSING_JOB_SPEC = "missing-job-spec"
    MISSING_PACKAGE_SPEC = "missing-package-spec"
    MISSING_VARIABLE = "missing-variable"
    LINK_UNCHECKED = "link-unchecked"
    SCHEMA_UNCHECKED = "schema-unchecked"
    ADDON_UNCHECKED = "addon-unchecked"


@frozen
class CodedWarning:
    """A warning's code and its text, which must not quote a value that could be a secret."""

    code: WarningCode
    text: str

    def __str__(self) -> str:
        return f"{self.text} [{self.code}]"
