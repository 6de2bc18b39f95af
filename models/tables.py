"""The tables of the current format.

No table is bound to a database, so that one process can open several: each query names the one it runs on.
Columns called `sealed` are encrypted (see `models.encryption`); those called `details` hold JSON.
"""

from peewee import (
    AutoField,
    BigIntegerField,
    BlobField,
    BooleanField,
    CompositeKey,
    DoubleField,
    IntegerField,
    Model,
    TextField,
)


class Setting(Model):
    name = TextField(primary_key=True)
    value = TextField()


class Deployment(Model):
    name = TextField(primary_key=True)
    stamp = TextField()  # Changes with every write, which is how a plan knows that the state has moved.
    parent = TextField(null=True)  # As in the sealed record, so that nesting can be followed without decrypting.
    sealed = BlobField()


class Instance(Model):
    id = TextField(primary_key=True)
    deployment = TextField(index=True)
    group = TextField()
    number = IntegerField()  # Its index in the group.
    az = TextField(null=True)
    state = TextField()
    has_unconfirmed_disk = BooleanField()
    details = TextField()


class Vm(Model):
    agent_id = TextField(primary_key=True)
    deployment = TextField(index=True)
    instance_id = TextField(null=True)
    # "current" or "next" for an instance's, "stray" without a deployment, else why it is unassigned.
    role = TextField()
    status = TextField()
    cid = TextField(null=True)
    details = TextField()


class Disk(Model):
    id = TextField(primary_key=True)
    deployment = TextField(index=True)
    instance_id = TextField()
    role = TextField()  # "current", "next", "old" or "orphaned"; "doomed" during an orphan's deletion, then "deleted".
    cid = TextField(null=True)
    details = TextField()


class DiskSnapshot(Model):
    id = TextField(primary_key=True)
    disk_id = TextField(index=True)
    deployment = TextField()  # Where it was taken. It follows its disk from there.
    cid = TextField(null=True)
    details = TextField()

    class Meta:
        table_name = "snapshot"
        legacy_table_names = False


class Address(Model):
    ip = TextField(primary_key=True)  # This key has the last word when two runs want one address.
    holder = TextField(index=True)


class Document(Model):
    """A VM spec, a group's software or a job's rendered files, stored once for all the instances that have it."""

    deployment = TextField()
    key = TextField()
    kind = TextField()
    sealed = BlobField()

    class Meta:
        primary_key = CompositeKey("deployment", "key")


class DnsRecords(Model):
    """A deployment's share of the published DNS records."""

    deployment = TextField(primary_key=True)
    stamp = TextField()  # The deployment's stamp when they were worked out.
    details = TextField()

    class Meta:
        table_name = "dns_records"


class DnsVersion(Model):
    """The version of the DNS records that an agent has taken."""

    agent_id = TextField(primary_key=True)
    version = BigIntegerField()

    class Meta:
        table_name = "dns_version"


class Revision(Model):
    deployment = TextField()
    number = IntegerField()
    verb = TextField()
    status = TextField()
    created_at = DoubleField()
    ended_at = DoubleField(null=True)
    task = IntegerField()
    digest = TextField()
    sealed = BlobField()
    provenance = TextField(null=True)

    class Meta:
        primary_key = CompositeKey("deployment", "number")


class Proposal(Model):
    id = AutoField()
    deployment = TextField(index=True)
    state = TextField()
    basis = TextField()
    details = TextField()
    sealed = BlobField()


class Variable(Model):
    scope = TextField()  # A deployment's name, or "" for a variable with an absolute name.
    name = TextField()
    sealed = BlobField()

    class Meta:
        primary_key = CompositeKey("scope", "name")


class Signal(Model):
    deployment = TextField()
    condition = TextField()
    id = TextField()
    received_at = DoubleField()
    success = BooleanField()
    sealed = BlobField()

    class Meta:
        primary_key = CompositeKey("deployment", "condition", "id")


class Config(Model):
    id = AutoField()
    type = TextField()
    name = TextField()
    created_at = DoubleField()
    team = TextField(null=True)
    sealed = BlobField(null=True)  # Null records a deletion.


class Release(Model):
    name = TextField()
    version = TextField()
    commit_hash = TextField()
    uncommitted_changes = BooleanField()
    details = TextField()

    class Meta:
        primary_key = CompositeKey("name", "version")


class Archive(Model):
    """The source of a job or a package. Release versions that have the same one share it."""

    kind = TextField()
    name = TextField()
    fingerprint = TextField()
    blob_id = TextField()
    digest = TextField()
    listed_digest = TextField(null=True)  # As the release's own manifest gives it.

    class Meta:
        primary_key = CompositeKey("kind", "name", "fingerprint")


class CompiledPackage(Model):
    key = TextField()
    platform = TextField()
    name = TextField()
    fingerprint = TextField()
    blob_id = TextField()
    digest = TextField()
    listed_digest = TextField(null=True)

    class Meta:
        table_name = "compiled_package"
        primary_key = CompositeKey("key", "platform")


class Stemcell(Model):
    name = TextField()
    version = TextField()
    cpi = TextField()  # "" without a CPI config.
    os = TextField()
    cid = TextField()
    api_version = IntegerField(null=True)
    declined_by = TextField()  # A JSON list of the CPIs that do not take the stemcell's formats.

    class Meta:
        primary_key = CompositeKey("name", "version", "cpi")


class Task(Model):
    id = AutoField()
    state = TextField(index=True)
    description = TextField()
    deployment = TextField(null=True)
    user = TextField()
    created_at = DoubleField()
    started_at = DoubleField(null=True)
    ended_at = DoubleField(null=True)
    result = TextField(null=True)
    context_id = TextField(index=True)
    process = TextField(null=True)
    alive_until = DoubleField(null=True)


class Work(Model):
    """What a task that a server accepted is to do, until it is done."""

    task = IntegerField(primary_key=True)
    lane = TextField()
    slot = TextField(null=True, unique=True)
    request = TextField(null=True)
    attempts = IntegerField()
    sealed = BlobField()


class Problem(Model):
    id = AutoField()
    deployment = TextField(index=True)
    details = TextField()
    is_open = BooleanField()


class User(Model):
    name = TextField(primary_key=True)
    role = TextField()
    password_hash = TextField()

    class Meta:
        table_name = "account"  # `user` is a reserved word in PostgreSQL.


class BoshAgent(Model):
    agent_id = TextField(primary_key=True)
    has_bootstrap = BooleanField()
    disk_associations = TextField()

    class Meta:
        table_name = "bosh_agent"


class LinkListing(Model):
    deployment = TextField(primary_key=True)
    sealed = BlobField()

    class Meta:
        table_name = "link_listing"


class Membership(Model):
    kind = TextField()  # "deployment", "task" or "user".
    member = TextField()
    team = TextField()

    class Meta:
        primary_key = CompositeKey("kind", "member", "team")


class Event(Model):
    id = AutoField()
    time = DoubleField()
    user = TextField()
    action = TextField()
    object_type = TextField()
    object_name = TextField()
    task = IntegerField(null=True)
    deployment = TextField(null=True, index=True)
    instance = TextField(null=True)
    error = TextField(null=True)
    context = TextField(null=True)
    is_beginning = BooleanField()


class SshAccount(Model):
    name = TextField()
    agent_id = TextField()
    deployment = TextField()
    ticket_digest = TextField()
    expires_at = DoubleField()

    class Meta:
        table_name = "ssh_account"
        primary_key = CompositeKey("name", "agent_id")


class WebSession(Model):
    digest = TextField(primary_key=True)
    expires_at = DoubleField()
    sealed = BlobField()

    class Meta:
        table_name = "web_session"


class Lock(Model):
    name = TextField(primary_key=True)
    token = TextField()
    task = IntegerField()
    process = TextField()
    alive_until = DoubleField()


TABLES = tuple(table for table in Model.__subclasses__() if table.__module__ == __name__)
