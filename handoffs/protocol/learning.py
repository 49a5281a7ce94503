"""Learning what is usual on each route, and judging a new packet by it.

The judgement is stamped on `packet.created`, so a rebuild or a replay needs no routes.
"""

from handoffs.protocol.deadlines import work_time
from handoffs.protocol.events import Event
from handoffs.protocol.json_values import Json, fingerprint
from handoffs.protocol.packets import Packet, Usual, Violation
from handoffs.protocol.payload_shapes import ROOT, TYPE_WORDS, Difference, differences, field_name, is_within
from handoffs.protocol.project_state import ProjectState, Replaced
from handoffs.protocol.routes import ENOUGH, Route, route_key, route_of
from handoffs.protocol.terms import is_recorded, ruling_of
from handoffs.protocol.timestamps import MILLISECOND

_MOST_CHANGES = 10
_MOST_UPSTREAM = 10


def judge(project_state: ProjectState, created: Event) -> tuple[Usual | None, bool]:
    """How a new packet compares with its route, and whether it replaces one that has been learned from."""
    details = created.details
    earlier = _take_replaced(project_state, created) if project_state.replaced and created.inferred else None
    learned = earlier is not None and earlier.learned
    if earlier and (project_state.quiet or (earlier.source, earlier.given) == (details["source"], _given(details))):
        return earlier.usual, learned
    if project_state.quiet or not project_state.is_learning:
        return None, learned

    key = route_key(details["source"], details["target"])
    route = project_state.route(key)
    project_state.sent_on[key] += 1
    if route.handoffs < ENOUGH < route.handoffs + project_state.sent_on[key]:
        # Packets of this same request may have taught it enough.
        project_state.settle()
        learn_from_completed(project_state)
    usual = Usual(p95_ms=route.p95_ms)
    if route.handoffs >= ENOUGH and has_payload(created):
        usual.handoffs = route.handoffs
        found = differences(route.shape, details.get("payload")) if route.shape else []
        if found := _not_accepted_upstream(project_state, created, key, found)[:_MOST_CHANGES] if found else []:
            usual.passed_on = [each.path for each in found if route.is_passed_on(each.path)]
            received = _faults_given_to_source(project_state, created, route) if usual.passed_on else []
            usual.received = [each.path for each in found if each in received and each.path in usual.passed_on]
            usual.changes = [_explain(each, route, each.path in usual.received) for each in found]
            project_state.changed_route(key).flagged = True
    return usual if usual.handoffs or usual.p95_ms is not None else None, learned


def learn_from_completed(project_state: ProjectState) -> None:
    completed, project_state.changes.completed = project_state.changes.completed, []
    if not completed or project_state.quiet or not project_state.is_learning:
        return
    teaching = [packet for packet in completed if can_teach(packet)]
    project_state.load_routes(map(route_of, teaching))
    unread = {
        packet.id: packet.terms.seq
        for packet in teaching
        if packet.terms and not _is_known_to_fit(packet, project_state.route(route_of(packet)))
    }
    project_state.load_events(unread.values())
    for packet in teaching:
        route = project_state.changed_route(route_of(packet))
        if packet.id in unread:
            learn(route, packet, project_state.event(unread[packet.id]))
        else:
            route.handoffs += 1
            _learn_duration(route, packet, older=False)
        if route.outputs < ENOUGH and route.shape and (output := _output_of_source(project_state, packet)) is not None:
            route.learn_output(output)


def learn(route: Route, packet: Packet, created: Event, older: bool = False) -> None:
    """`older` is for a packet from before all that the route has been taught."""
    if has_payload(created):
        route.learn_payload(created.details.get("payload"))
    _learn_duration(route, packet, older)


def can_teach(packet: Packet) -> bool:
    terms, state = packet.terms, packet.state
    if terms is None or state.status != "completed" or (terms.ruling.usual and terms.ruling.usual.changes):
        return False
    return not any(each.severity == "error" or each.code == "unusually_slow" for each in state.findings)


def has_payload(created: Event) -> bool:
    """A sender that gives no payload has sent none, whereas a trace may only have left it out."""
    return not created.inferred or ("payload" in created.details and is_recorded(created.details, "payload"))


def remember_replaced(project_state: ProjectState, removed: list[Event]) -> None:
    """Keep how these inferred packets were judged, for those that take their place in this transaction."""
    for event in removed:
        if event.type == "packet.created" and (packet := project_state.packet(event.packet_id or "")):
            details = event.details
            earlier = Replaced(details["source"], _given(details), ruling_of(event).usual, packet.learned)
            for key in _identities(event):
                project_state.replaced.setdefault(key, []).append(earlier)


def _not_accepted_upstream(
    project_state: ProjectState, created: Event, key: str, found: list[Difference]
) -> list[Difference]:
    """A field that was made optional on one route would otherwise be flagged on the next, and then on the next."""
    details = created.details
    given_by = filter(None, [details.get("parentPacketId"), *details.get("consumes", [])[:_MOST_UPSTREAM]])
    routes = {route_of(packet) for packet in map(project_state.packet, given_by) if packet}
    accepted = [path for each in routes for path in project_state.route(each).accepted]
    excused = {each.path for each in found if any(is_within(each.path, path) for path in accepted)}
    for path in excused:
        project_state.changed_route(key).accept(path)
    return [each for each in found if each.path not in excused]


def _faults_given_to_source(project_state: ProjectState, created: Event, route: Route) -> list[Difference]:
    """A missing field is not among them, since the source may be the one that should have added it."""
    consumed = created.details.get("consumes")
    earlier = project_state.packet(consumed[0]) if consumed else None
    terms = earlier.terms if earlier else None
    if not (route.shape and route.written and terms and terms.target == created.details["source"]):
        return []
    given = project_state.event(terms.seq)
    found = differences(route.shape, given.details.get("payload")) if has_payload(given) else []
    return [each for each in found if each.found != "missing"]


def _take_replaced(project_state: ProjectState, created: Event) -> Replaced | None:
    for key in _identities(created):
        candidates = project_state.replaced.get(key, [])
        while candidates:
            if not (earlier := candidates.pop()).taken:
                earlier.taken = True
                return earlier
    return None


def _identities(created: Event) -> tuple[object, ...]:
    """A packet that comes back under another id has the same target, and the same time or the same payload."""
    details = created.details
    return created.packet_id, (details["target"], created.at), _given(details)


def _given(details: Json) -> str:
    return fingerprint([details["target"], details.get("payload"), is_recorded(details, "payload")])


def _is_known_to_fit(packet: Packet, route: Route) -> bool:
    """A shape only ever loses paths, so a payload that fitted it on arrival need not be read again."""
    usual = packet.terms.ruling.usual if packet.terms else None
    return bool(usual and usual.handoffs and route.handoffs >= usual.handoffs and not packet.not_before)


def _output_of_source(project_state: ProjectState, packet: Packet) -> Json | None:
    """What the source returned just before it sent an inferred packet, if that is an object."""
    terms = packet.terms
    earlier = project_state.packet(terms.consumes[0]) if terms and terms.inferred and terms.consumes else None
    if earlier is None or earlier.target != packet.source or earlier.state.result_seq is None:
        return None
    output = project_state.event(earlier.state.result_seq).details.get("output")
    return output if isinstance(output, dict) else None


def _learn_duration(route: Route, packet: Packet, older: bool) -> None:
    # The work of a branch of a fan-in is on another packet.
    if packet.terms and not packet.terms.joins and (took := work_time(packet, packet.state)) is not None:
        route.learn_duration(took // MILLISECOND, older)


def _explain(difference: Difference, route: Route, was_received: bool) -> Violation:
    path, found, expected = difference
    name = "The payload" if path == ROOT else f"`{field_name(path)}`"
    which = "handoffs that this route was learned from" if route.flagged else "earlier handoffs on this route"
    if found in TYPE_WORDS:
        message = f"{name} is {TYPE_WORDS[found]}. It was {TYPE_WORDS[expected]} in all {route.handoffs:,} {which}"
    else:
        had = "had it" if found == "missing" else "had a value"
        message = f"{name} is {found}. All {route.handoffs:,} {which} {had}"
    message += ", but the sender only passed on what it was given." if was_received else "."
    return Violation("unusual_payload", message, path)
