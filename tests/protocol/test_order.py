"""The same events give the same state, in any order and however often they are sent."""

from hypothesis import given, settings
from hypothesis import strategies as st

from handoffs.protocol import apply
from handoffs.protocol.lineage import Lineage
from handoffs.protocol.project_state import ProjectState
from tests.support.project_state import take_in

PACKETS = ["a", "b", "c"]
STATUSES = [
    "pending",
    "assigned",
    "running",
    "waiting_on_tool",
    "waiting_on_children",
    "completed",
    "failed",
    "cancelled",
]
packets = st.sampled_from(PACKETS)
actors = st.sampled_from([None, "planner", "coder", "tester"])


def details(**fields):
    return st.fixed_dictionaries({name: st.sampled_from(values) for name, values in fields.items()})


terms = details(
    consumes=[[], ["a"], ["b", "c"]],
    meta=[{}, {"ackRequired": True}, {"retryOf": "a"}],
    tools=[None, ["read"]],
    delegableTools=[None, ["write"]],
    outputSchema=[None, {"type": "number"}],
    budget=[None, {"toolCalls": 1}],
)
later_events = st.one_of(
    st.tuples(st.just("packet.acknowledged"), actors, details(checksum=[None, "sha256:0"])),
    st.tuples(st.just("packet.assigned"), actors, details(target=["coder", "tester"])),
    st.tuples(st.just("packet.rejected"), actors, details(reason=["busy"])),
    st.tuples(st.just("gate.deny"), actors, details(gateReason=["no"])),
    st.tuples(st.just("tool.invoked"), actors, details(toolName=["read", "write"])),
    st.tuples(st.just("packet.status_changed"), actors, details(fromStatus=[None, None, *STATUSES], toStatus=STATUSES)),
    st.tuples(
        st.just("packet.terminal"),
        actors,
        details(finalStatus=["completed", "failed", "cancelled"], terminalReason=[None, "TIMEOUT"], output=[1, "one"]),
    ),
    st.tuples(
        st.just("verification.verdict"), actors, details(verifierId=["x", "y"], verdict=["PASS", "FAIL", "VIOLATION"])
    ),
    st.tuples(
        st.sampled_from(["escalation.raised", "escalation.withdrawn", "run.finished"]), st.none(), st.builds(dict)
    ),
)


@st.composite
def runs(draw):
    """Events with timestamps of their own, since ties go by arrival."""
    said = []
    for index, packet in enumerate(PACKETS):
        parent = draw(st.sampled_from([None, *PACKETS[:index]]))
        said.append((packet, "packet.created", "planner", {"target": "coder", "parentPacketId": parent, **draw(terms)}))
    said += [(draw(packets), *event) for event in draw(st.lists(later_events, max_size=25))]
    events, once = [], set()
    for second, (packet, kind, actor, fields) in enumerate(draw(st.permutations(said))):
        if kind.startswith("escalation."):
            if (packet, kind) in once:
                continue
            once.add((packet, kind))
            fields = {"escalationId": f"about-{packet}"}
        envelope = {"event": kind, "runId": "run", "actor": actor, "timestamp": 1_000 + second, "details": fields}
        events.append(envelope if kind == "run.finished" else envelope | {"packetId": packet})
    return events


def outcome(project_state):
    lineage, run = Lineage(project_state.packets.values()), project_state.run("run")
    packets = {}
    for key, packet in lineage.packets.items():
        state, found = packet.state, {each.code for each in lineage.findings[key]}
        # Which of two rivals owns a packet is a race, and goes by arrival.
        owner = None if "split_ownership" in found else state.owner
        packets[key] = (
            state.delivery,
            state.status,
            state.reason,
            state.target,
            owner,
            state.verdict and state.verdict.verdict,
            found,
        )
    first = lineage.first_break
    counts = (run.events, run.packets, run.rejected, run.unacknowledged, run.needs_lineage, run.waiting, run.finished)
    return packets, counts, first and (first.packet.id, first.side, first.tainted)


@settings(max_examples=300)
@given(runs(), st.randoms(use_true_random=False))
def test_order_and_repetition_never_change_state(events, random):
    again = events + random.sample(events, random.randint(0, len(events)))
    random.shuffle(again)

    assert outcome(take_in(again)) == outcome(take_in(events))


@given(runs())
def test_a_replay_of_the_log_reaches_the_same_state(events):
    live, replayed = take_in(events), ProjectState()

    apply.replay(replayed, live.changes.events)

    assert replayed.packets == live.packets
    assert replayed.runs == live.runs


@given(runs())
def test_no_duration_is_negative(events):
    for packet in take_in(events).packets.values():
        moments = [each for each in (packet.created_at, packet.state.acknowledged_at, packet.state.ended_at) if each]
        assert moments == sorted(moments)
