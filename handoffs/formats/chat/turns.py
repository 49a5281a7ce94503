"""The handoffs of a conversation, found message by message, so that a long or a grown file costs only what is new."""

from collections.abc import Mapping
from dataclasses import dataclass

from msgspec import Struct

from handoffs.formats.adapter_state import AdapterState
from handoffs.formats.chat.messages import USER, Call, Message, read_message
from handoffs.formats.lenient_json import event, text, told
from handoffs.formats.records import Inferred, Record, RecordStore
from handoffs.protocol import timestamps
from handoffs.protocol.json_values import Json, brief

FORMAT = "chat"
UNTIMED = "untimed"
"""The tag of a run with no times. Its events bear the moment of import, plus a microsecond for each message."""

_SHARED_ROOM = "chat"
_STAGES = ("created", "acknowledged", "ended")
_OPEN_CALLS = 100


@dataclass(frozen=True)
class Conversation:
    group: str
    run: str
    name: str
    explicit: bool
    """Whether any of its messages hands over in so many words."""
    first_time: int | None


class _Progress(Struct):
    explicit: bool
    start: int
    timed: bool
    at: int = 0
    position: int = -1
    messages: int = 0
    packets: int = 0
    speaker: str | None = None
    said: str | None = None
    said_in: tuple[str, int] = ("", 0)
    """The record and the time of the speaker's latest message."""
    request: str | None = None
    """The latest thing that the user said."""
    handed_over: bool = False
    seated: set[str] = set()
    untaken: dict[str, list[str]] = {}
    unanswered: dict[str, list[str]] = {}
    working: dict[str, str] = {}
    leading: dict[str, str] = {}
    """An agent that delegates answers the user only with its last word."""
    calls: dict[str, tuple[str, Call]] = {}


def infer(
    conversations: Mapping[str, Conversation], now: int, fresh: list[Record], record_store: RecordStore
) -> Inferred:
    """A record's key ends with its position in the file, and its group is its conversation's."""
    notes, inferred = AdapterState(record_store), Inferred()
    groups: dict[str, list[Record]] = {}
    for record in fresh:
        groups.setdefault(record.group or "", []).append(record)
    notes.meet(set(groups))
    for group, records in groups.items():
        conversation, key = conversations[group], f"{group}/progress"
        timed, start = conversation.first_time is not None, conversation.first_time or now
        progress = notes.get(key, _Progress) or _Progress(conversation.explicit, start, timed)
        reading = _Reading(conversation, progress)
        # A mended line, or the first explicit handoff in a file that grew, changes what the earlier messages mean.
        if _position(records[0]) < progress.position or conversation.explicit > progress.explicit:
            records = sorted(record_store.grouped(group), key=_position)
            reading.start_again()
        for record in records:
            reading.take(record)
        notes.put(key, reading.progress)
        inferred |= reading.inferred
    notes.save()
    return inferred


def _position(record: Record) -> int:
    return int(record.key.rpartition(":")[2])


class _Reading:
    def __init__(self, conversation: Conversation, progress: _Progress) -> None:
        self.conversation, self.progress = conversation, progress
        self.inferred: Inferred = {}
        self._record = ""
        self._once_seated: set[str] = set()

    def start_again(self) -> None:
        old = self.progress
        packets = map(self._packet, range(1, old.packets + 1))
        self.inferred = {f"{packet}/{stage}": [] for packet in packets for stage in _STAGES}
        self.progress = _Progress(old.explicit or self.conversation.explicit, old.start, old.timed)
        self._once_seated = old.seated

    def take(self, record: Record) -> None:
        progress, message = self.progress, read_message(record.body)
        self._record, progress.position = record.key, _position(record)
        if progress.timed:
            progress.at = message.at or progress.at or progress.start
        else:
            progress.at = progress.start + progress.messages
        if not progress.messages:
            tags = [FORMAT] if progress.timed else [FORMAT, UNTIMED]
            started = event("run.started", None, None, name=self.conversation.name, tags=tags)
            self._tell(f"{self.conversation.group}/started", started)
        progress.messages += 1

        asked = next((progress.calls[each.id] for each in message.answers if each.id in progress.calls), None)
        speaker = message.speaker or ((asked[0] if asked else progress.speaker) if message.answers else None)
        if message.speaker:
            self._speak(message.speaker, message)
        shown = message.text or "\n".join(f"{call.tool}({call.arguments})" for call in message.calls)
        posted = event("message.posted", None, speaker, text=shown, to=message.target)
        self._tell(record.key, posted, *(self._tools(speaker, message) if speaker else ()))
        if speaker and message.target:
            self._hand_over(speaker, message.target, message, asked and asked[1])
        elif message.speaker:
            self._answer(message.speaker, message)
            progress.handed_over = False

    def _speak(self, speaker: str, message: Message) -> None:
        progress, previous = self.progress, self.progress.speaker
        self._seat(speaker)
        if previous and previous != speaker:
            self._end(previous, None)
            is_asked = previous == USER and not progress.handed_over and speaker not in progress.untaken
            if is_asked or not progress.explicit:
                used = None if is_asked else progress.working.get(previous)
                self._create(previous, speaker, progress.said, used, *progress.said_in)
            progress.said = None
        for packet in progress.untaken.pop(speaker, []):
            self._tell(f"{packet}/acknowledged", event("packet.acknowledged", packet, speaker))
            progress.unanswered.setdefault(speaker, []).append(packet)
            progress.working[speaker] = packet
            progress.leading.pop(speaker, None)
        progress.speaker, progress.said_in = speaker, (self._record, progress.at)
        progress.said = text(message.request, 4000) or progress.said
        if speaker == USER:
            progress.request = progress.said or progress.request

    def _seat(self, agent: str) -> None:
        progress = self.progress
        if agent not in progress.seated and (not progress.explicit or agent in self._once_seated):
            progress.seated.add(agent)
            room = agent if progress.explicit else _SHARED_ROOM
            self._tell(f"{self.conversation.group}/seat/{agent}", event("agent.joined", None, agent, room=room))

    def _tools(self, speaker: str, message: Message) -> list[Json]:
        calls, packet = self.progress.calls, self.progress.working.get(speaker)
        events = []
        for answer in message.answers:
            tool = calls.pop(answer.id)[1].tool if answer.id in calls else answer.tool
            result = {"toolStatus": "error" if answer.failed else "ok", "toolOutputSummary": text(answer.text, 500)}
            events.append(event("tool.returned", packet, speaker, toolName=tool, **result))
        for call in message.calls:
            calls[call.id] = speaker, call
            events.append(event("tool.invoked", packet, speaker, toolName=call.tool, toolInputSummary=call.arguments))
            if len(calls) > _OPEN_CALLS:
                del calls[next(iter(calls))]
        return events

    def _hand_over(self, source: str, target: str, message: Message, call: Call | None) -> None:
        progress = self.progress
        self._end(source, message.request or f"Handed over to {target}.")
        if message.delegates and source in progress.working:
            progress.leading[source] = progress.working[source]
        arguments = call.arguments if call and call.arguments != "{}" else None
        objective = message.request or progress.request or arguments or (call and call.tool) or message.text
        used = None if message.delegates else progress.working.get(source)
        self._create(source, target, objective, used, self._record, progress.at, payload=arguments)
        progress.handed_over = True

    def _answer(self, speaker: str, message: Message) -> None:
        unanswered = self.progress.unanswered
        if message.text.strip():
            if packet := self.progress.leading.get(speaker):
                unanswered.setdefault(speaker, []).append(packet)
            self._end(speaker, message.text)
        elif not message.calls and (packets := unanswered.get(speaker)):
            # An empty reply ends the work, but text that follows it is still the result.
            self._end(speaker, None)
            unanswered[speaker] = packets

    def _create(
        self, source: str, target: str, objective: str | None, used: str | None, record: str, at: int, **terms: object
    ) -> None:
        progress = self.progress
        progress.packets += 1
        packet = self._packet(progress.packets)
        terms |= {"objective": objective and brief(objective.strip(), 4000), "consumes": used and [used]}
        created = event("packet.created", packet, source, source=source, target=target, ackTimeoutMs=0, **terms)
        self._tell(f"{packet}/created", created | {"record": record, "timestamp": timestamps.iso(at)})
        progress.untaken.setdefault(target, []).append(packet)

    def _end(self, agent: str, result: str | None) -> None:
        for packet in self.progress.unanswered.pop(agent, []):
            ended = event("packet.terminal", packet, agent, finalStatus="completed", resultSummary=result)
            self._tell(f"{packet}/ended", ended)

    def _packet(self, number: int) -> str:
        return f"{self.conversation.group}-{number}"

    def _tell(self, basis: str, *events: Json) -> None:
        self.inferred.pop(basis, None)
        envelope = {"runId": self.conversation.run, "timestamp": timestamps.iso(self.progress.at)}
        self.inferred[basis] = told(basis, self._record, list(events), **envelope)
