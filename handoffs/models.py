"""The tables.

`EventRow`, `RecordRow`, `PieceRow` and `ContractRow` are the truth. The other `…Row` tables are derived from them: each
keeps its subject as JSON in `state`, beside the columns that are searched. Times in them are microseconds since 1970.
"""

from functools import cached_property

import msgspec
from django.db import models
from django.db.models import F, Func, Index, Q, UniqueConstraint

from handoffs.protocol.contracts import Contract
from handoffs.protocol.escalations import Escalation
from handoffs.protocol.gate import plain
from handoffs.protocol.json_values import DECODER
from handoffs.protocol.packets import Packet
from handoffs.protocol.project_state import VAGUE_PHRASES, Policy
from handoffs.protocol.routes import Route
from handoffs.protocol.runs import MARKS, Presence, Run

PACKET = msgspec.json.Decoder(Packet)
ROUTE = msgspec.json.Decoder(Route)
RUN = msgspec.json.Decoder(Run)
ESCALATION = msgspec.json.Decoder(Escalation)
PRESENCE = msgspec.json.Decoder(Presence)


def default_vague_phrases() -> list[str]:
    return list(VAGUE_PHRASES)


class Role(models.TextChoices):
    VIEWER = "viewer"
    AGENT = "agent"
    APPROVER = "approver"
    ADMIN = "admin"

    def covers(self, needed: "Role") -> bool:
        return needed in (self, Role.VIEWER) or self == Role.ADMIN


class Project(models.Model):
    """Save it with `update_fields`: the writer moves `last_seq` and `version` all the time."""

    name = models.CharField(max_length=200, unique=True)
    is_demo = models.BooleanField(default=False)
    created_at = models.DateTimeField(auto_now_add=True)
    ack_timeout_ms = models.PositiveBigIntegerField(default=Policy.ack_timeout_ms)
    vague_phrases = models.JSONField(default=default_vague_phrases)
    retention_days = models.PositiveIntegerField(null=True, blank=True)
    last_seq = models.BigIntegerField(default=0, editable=False)
    version = models.BigIntegerField(default=0, editable=False)
    """Counts the writes to its derived rows, each of which carries the version that last changed it."""

    def __str__(self) -> str:
        return self.name

    def policy(self) -> Policy:
        return Policy(self.ack_timeout_ms, frozenset(map(plain, self.vague_phrases)) - {""})


class Token(models.Model):
    project = models.ForeignKey(Project, models.CASCADE, related_name="tokens")
    name = models.CharField(max_length=200)
    role = models.CharField(max_length=10, choices=Role)
    agent = models.CharField(max_length=200, blank=True)
    digest = models.CharField(max_length=64, unique=True)
    hint = models.CharField(max_length=12)
    """The first characters of the secret, to tell tokens apart by."""
    created_at = models.DateTimeField(auto_now_add=True)
    last_used_at = models.DateTimeField(null=True)
    revoked_at = models.DateTimeField(null=True)
    expires_at = models.DateTimeField(null=True)
    maker_id = models.CharField(max_length=200, blank=True)
    """The sender id of the person who made it, if a person did. It is no foreign key, so it outlives their account."""
    maker_name = models.CharField(max_length=200, blank=True)


class Placement(models.Model):
    """A person put this agent in this room, for the whole project."""

    project = models.ForeignKey(Project, models.CASCADE, related_name="placements")
    agent = models.CharField(max_length=200)
    room = models.CharField(max_length=200)

    class Meta:
        constraints = [UniqueConstraint(fields=["project", "agent"], name="placement_key")]


class Row(models.Model):
    # Every index below starts with the project, and the writer holds the project's row, so neither a separate index
    # nor a constraint would earn what it costs on each insert.
    project = models.ForeignKey(Project, models.CASCADE, db_index=False, db_constraint=False, related_name="+")

    class Meta:
        abstract = True


_BASIS_IS_NOT_ITS_RUN = Func(
    F("basis"),
    F("run_id"),
    # In the migration's order, or Django would take the index for changed.
    arg_joiner=" <> 'trace ' || ",
    output_field=models.BooleanField(),
    template="%(expressions)s",
)
"""Most traces are a run of their own, by which their events are found: see `sql.events_by_basis`."""


class EventRow(Row):
    seq = models.BigIntegerField()
    event_id = models.TextField()
    run_id = models.TextField()
    packet_id = models.TextField(null=True)
    task_id = models.TextField(null=True)
    type = models.TextField()
    actor = models.TextField(null=True)
    at = models.BigIntegerField()
    received = models.BigIntegerField()
    origin = models.TextField()
    sent_by = models.TextField()
    sender_id = models.TextField()
    basis = models.TextField(null=True)
    stamps = models.TextField(null=True)
    body = models.TextField()
    """ASCII-escaped JSON text, or the key of its pieces. PostgreSQL's jsonb cannot hold all that agents send."""

    class Meta:
        db_table = "event"
        constraints = [
            UniqueConstraint(fields=["project", "seq"], name="event_seq"),
            UniqueConstraint(fields=["project", "event_id"], name="event_key"),
        ]
        indexes = [
            Index(fields=["project", "run_id", "seq"], name="event_run"),
            Index(fields=["project", "packet_id", "seq"], name="event_packet", condition=Q(packet_id__isnull=False)),
            Index(fields=["project", "task_id", "seq"], name="event_task", condition=Q(task_id__isnull=False)),
            Index(fields=["project", "basis"], name="event_basis", condition=Q(_BASIS_IS_NOT_ITS_RUN)),
            Index(fields=["project", "run_id", "at", "seq"], name="event_message", condition=Q(type="message.posted")),
            Index(fields=["project", "run_id"], name="event_mark", condition=Q(type__in=MARKS)),
        ]


class ContractRow(Row):
    name = models.TextField()
    version = models.PositiveIntegerField()
    body = models.TextField()
    since = models.BigIntegerField()
    created_at = models.DateTimeField(auto_now_add=True)
    created_by = models.TextField()

    class Meta:
        db_table = "contract"
        constraints = [UniqueConstraint(fields=["project", "name", "version"], name="contract_key")]

    @cached_property
    def contract(self) -> Contract:
        return Contract(self.name, self.version, DECODER.decode(self.body), self.since)


class RecordRow(Row):
    format = models.TextField()
    key = models.TextField()
    link = models.TextField(null=True)
    group_key = models.TextField(null=True)
    received = models.BigIntegerField()
    body = models.TextField()

    class Meta:
        db_table = "record"
        constraints = [UniqueConstraint(fields=["project", "key"], name="record_key")]
        indexes = [
            Index(fields=["project", "link"], name="record_link", condition=Q(link__isnull=False)),
            Index(fields=["project", "group_key"], name="record_group", condition=Q(group_key__isnull=False)),
        ]


class PieceRow(Row):
    """A part of the large bodies of events and records: see `handoffs.store.bodies`."""

    key = models.TextField()
    uses = models.BigIntegerField()
    body = models.BinaryField()

    class Meta:
        db_table = "piece"
        constraints = [UniqueConstraint(fields=["project", "key"], name="piece_key")]


class NoteRow(Row):
    """What an adapter has worked out from records so far. Like the events inferred from them, a rebuild keeps it."""

    key = models.TextField()
    family = models.TextField()
    updated = models.BigIntegerField()
    body = models.BinaryField()

    class Meta:
        db_table = "note"
        constraints = [UniqueConstraint(fields=["project", "key"], name="note_key")]
        indexes = [Index(fields=["project", "family"], name="note_family")]


class TraceRow(Row):
    """How far the inference of a trace has come."""

    trace_id = models.TextField()
    group_key = models.TextField()
    heard = models.BigIntegerField()
    due = models.BigIntegerField(null=True)
    """When any server is to infer it, if nobody has by then."""
    silent_at = models.BigIntegerField(null=True)
    state = models.TextField()

    class Meta:
        db_table = "trace"
        constraints = [UniqueConstraint(fields=["project", "trace_id"], name="trace_key")]
        indexes = [
            Index(fields=["project", "group_key"], name="trace_group"),
            Index(fields=["due"], name="trace_due", condition=Q(due__isnull=False)),
            Index(fields=["silent_at"], name="trace_silent", condition=Q(silent_at__isnull=False)),
        ]


class FactsRow(Row):
    """The facts of the spans of one trace that came in one request."""

    trace_id = models.TextField()
    body = models.BinaryField()

    class Meta:
        db_table = "facts"
        indexes = [Index(fields=["project", "trace_id"], name="facts_trace")]


class TraceRunRow(Row):
    """A trace's part in a conversation, and what it left for the next."""

    run_id = models.TextField()
    trace_id = models.TextField()
    start = models.BigIntegerField()
    given = models.TextField()
    left_over = models.BinaryField()

    class Meta:
        db_table = "trace_run"
        indexes = [
            Index(fields=["project", "run_id", "start", "trace_id"], name="trace_run_order"),
            Index(fields=["project", "trace_id"], name="trace_run_trace"),
        ]


class AliasRow(Row):
    """The id of a packet or a run that inference replaced. Nothing else tells of it, so a rebuild keeps it."""

    key = models.TextField()
    successor = models.TextField()
    run_id = models.TextField()

    class Meta:
        db_table = "alias"
        constraints = [UniqueConstraint(fields=["project", "key"], name="alias_key")]
        indexes = [
            Index(fields=["project", "successor"], name="alias_successor"),
            Index(fields=["project", "run_id"], name="alias_run"),
        ]


class RunRow(Row):
    run_id = models.TextField()
    version = models.BigIntegerField()
    name = models.TextField()
    tags = models.TextField()
    """One a line."""
    opened = models.BigIntegerField()
    """The seq of its first event, which orders runs in a way that paging can rely on."""
    updated = models.BigIntegerField()
    last_at = models.BigIntegerField()
    """When it last did something by its own timestamps, so that an import counts on the day that it happened."""
    finished = models.BooleanField()
    packets = models.IntegerField()
    rejected = models.IntegerField()
    unacknowledged = models.IntegerField()
    faulty = models.IntegerField()
    waiting = models.IntegerField()
    state = models.TextField()

    class Meta:
        db_table = "run"
        constraints = [UniqueConstraint(fields=["project", "run_id"], name="run_key")]
        indexes = [
            Index(fields=["project", "opened"], name="run_opened"),
            Index(fields=["project", "updated"], name="run_updated"),
            Index(fields=["project", "last_at"], name="run_last_at"),
        ]

    @cached_property
    def run(self) -> Run:
        return RUN.decode(self.state)


class PacketRow(Row):
    packet_id = models.TextField()
    run_id = models.TextField()
    version = models.BigIntegerField()
    received = models.BigIntegerField(null=True)
    """When its `packet.created` arrived."""
    source = models.TextField(null=True)
    target = models.TextField(null=True)
    objective = models.TextField()
    delivery = models.TextField()
    status = models.TextField()
    verdict = models.TextField(null=True)
    faulty = models.BooleanField()
    """It has an error of its own, whatever the rest of its run shows."""
    breached = models.BooleanField()
    """It breached a contract."""
    unfinished = models.BooleanField()
    due = models.BigIntegerField(null=True)
    state = models.TextField()

    class Meta:
        db_table = "packet"
        constraints = [UniqueConstraint(fields=["project", "packet_id"], name="packet_key")]
        indexes = [
            Index(fields=["project", "run_id", "version"], name="packet_run"),
            Index(fields=["project", "received"], name="packet_received"),
            Index(fields=["project", "received"], name="packet_faulty", condition=Q(faulty=True)),
            Index(fields=["project", "received"], name="packet_breached", condition=Q(breached=True)),
            Index(fields=["project", "run_id"], name="packet_unfinished", condition=Q(unfinished=True)),
            Index(fields=["due"], name="packet_due", condition=Q(due__isnull=False)),
        ]

    @cached_property
    def packet(self) -> Packet:
        return PACKET.decode(self.state)


class EscalationRow(Row):
    escalation_id = models.TextField()
    run_id = models.TextField()
    packet_id = models.TextField(null=True)
    raised_seq = models.BigIntegerField(null=True)
    """Null while only its withdrawal has arrived. Such a row is not shown."""
    status = models.TextField()
    asker = models.TextField(null=True)
    question = models.TextField()
    decided_by = models.TextField(null=True)
    note = models.TextField()
    opened = models.BigIntegerField()
    settled = models.BigIntegerField(null=True)
    due = models.BigIntegerField(null=True)
    state = models.TextField()

    class Meta:
        db_table = "escalation"
        constraints = [UniqueConstraint(fields=["project", "escalation_id"], name="escalation_key")]
        indexes = [
            Index(fields=["project", "status", "raised_seq"], name="escalation_status"),
            Index(fields=["project", "raised_seq"], name="escalation_raised"),
            Index(fields=["project", "run_id"], name="escalation_run"),
            Index(fields=["due"], name="escalation_due", condition=Q(due__isnull=False)),
        ]

    @cached_property
    def escalation(self) -> Escalation:
        return ESCALATION.decode(self.state)


class PresenceRow(Row):
    run_id = models.TextField()
    agent = models.TextField()
    state = models.TextField()

    class Meta:
        db_table = "presence"
        constraints = [UniqueConstraint(fields=["project", "run_id", "agent"], name="presence_key")]


class ClaimRow(Row):
    """A packet holds an idempotency key or a resource now. The keys of deleted runs stay: see `actions.deletion`."""

    claim = models.TextField()
    packet_id = models.TextField()
    seq = models.BigIntegerField()

    class Meta:
        db_table = "claim"
        constraints = [UniqueConstraint(fields=["project", "packet_id", "claim"], name="claim_key")]
        indexes = [Index(fields=["project", "claim", "seq"], name="claim_holders")]


class RouteRow(Row):
    """What is usual on a route. It holds people's answers and outlives deleted runs, so a rebuild keeps it."""

    key = models.TextField()
    established = models.BooleanField()
    updated = models.BigIntegerField()
    state = models.TextField()

    class Meta:
        db_table = "route"
        constraints = [UniqueConstraint(fields=["project", "key"], name="route_key")]

    @cached_property
    def route(self) -> Route:
        return ROUTE.decode(self.state)


class Learning(models.Model):
    """Whether a project learns what is usual. One with no row does."""

    project = models.OneToOneField(Project, models.CASCADE, related_name="+")
    enabled = models.BooleanField(default=True)
    unread = models.PositiveIntegerField(default=0)
    """How many more packets from before an upgrade are to be learned from. Until then, nothing is judged."""
    last_received = models.BigIntegerField(null=True)
    last_row = models.BigIntegerField(default=0)

    class Meta:
        db_table = "learning"


class Deletion(Row):
    """Runs that have been deleted, and whose rows are still being removed."""

    run_ids = models.JSONField(default=list)
    groups = models.JSONField(default=list)
    """Of the records that are to go once the events have."""

    class Meta:
        db_table = "deletion"


class SamplesRow(Row):
    """What a run adds to the figures of one second: see `handoffs.indexes`."""

    run_id = models.TextField()
    part = models.BigIntegerField()
    """The second."""
    body = models.TextField()

    class Meta:
        db_table = "samples"
        constraints = [UniqueConstraint(fields=["project", "run_id", "part"], name="samples_key")]
        indexes = [Index(fields=["project", "part"], name="samples_second")]


class BlockRow(Row):
    """The samples from one second up to the next block's start, added up."""

    start = models.BigIntegerField()
    stamp = models.BigIntegerField()
    """A new random number whenever anything about it changes."""
    counted = models.BooleanField()
    tallies = models.BinaryField(null=True)

    class Meta:
        db_table = "block"
        constraints = [UniqueConstraint(fields=["project", "start"], name="block_key")]
        indexes = [Index(fields=["stamp"], name="block_uncounted", condition=Q(counted=False))]


class WordsRow(Row):
    """Words by which a run is found. A migration that makes SQLite copy this table must make its triggers again."""

    run_id = models.TextField()
    part = models.BigIntegerField()
    body = models.TextField()

    class Meta:
        db_table = "words"
        constraints = [UniqueConstraint(fields=["project", "run_id", "part"], name="words_key")]


class RefusalRow(Row):
    received = models.BigIntegerField()
    sent_by = models.TextField()
    subject = models.TextField()
    code = models.TextField()
    message = models.TextField()

    class Meta:
        db_table = "refusal"
        indexes = [Index(fields=["project", "id"], name="refusal_latest")]
