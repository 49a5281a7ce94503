"""The rules: which packet a spell works on, and where a transfer goes.

Each answer depends only on the spell's caller and its neighbours in its lanes, never on the whole trace.
"""

from itertools import islice

from msgspec.structs import replace

from handoffs.formats.adapter_state import Entry
from handoffs.formats.otlp.google_adk import missing_target
from handoffs.formats.otlp.notes import (
    Deed,
    Notes,
    Offer,
    Place,
    Seat,
    Spell,
    agent_lane,
    deed_key,
    is_deed,
    member_lane,
    packet_id,
    run_scope,
    sibling_lane,
)
from handoffs.formats.otlp.readings import USER, Ending, Proof, Role, clip, digest, request_in

HELPERS = 16
"""How many steps that are not agents may stand between a spell and the next."""
WRAPPERS = 4
"""How many workflow agents deep to look for the request that they were started with."""
_LONGEST_QUEUE = 256
_LONGEST_OBJECTIVE = 2000


def locate(notes: Notes, spell: Spell) -> Place | None:
    """The spell's run and lanes, with its packet still to be settled. None if it cannot be shown yet."""
    seen = spell.seen
    if seen.agent is None or (seen.role is Role.GRAPH and not spell.holds_agent):
        return None
    owner = notes.spell(spell.trail.owner)
    above = owner.place.seat if owner and owner.place else None
    task = seen.task
    if above is None:
        conversation = notes.trace(spell.trace).conversation
        run = seen.conversation or (conversation[1] if conversation else spell.trace)
        seat = Seat(run, run_scope(run))
    elif above.hands_over and spell.trail.tool is None:
        seat = Seat(above.run, above.scope, caller=above.caller, parent=above.parent)
    else:
        call = _call(notes, spell)
        scope = run_scope(above.run) + digest(above.packet, call and call.key)
        seat = Seat(above.run, scope, caller=above.agent, parent=above.packet)
        task = task or (digest(call.act.name, call.act.input, seen.agent) if call else None)
    task_lane = f"{run_scope(seat.run)}task:{task}" if task else None
    return Place(
        seat, (spell.start, spell.key), sibling_lane(seat.scope), agent_lane(seat.scope, seen.agent), task_lane
    )


def settle(notes: Notes, spell: Spell, place: Place) -> Place:
    """Fill in a located spell's place."""
    seen, entry = spell.seen, place.entry
    owner = notes.spell(spell.trail.owner)
    above = owner.place.seat if owner and owner.place else None
    sibling = notes.previous(place.sibling_lane, entry)
    before = sibling.place if sibling else None
    in_sequence = sibling is not None and (sibling.trace == spell.trace or (seen.in_team and seen.role < Role.NODE))

    interrupted = notes.previous(place.task_lane, entry)
    resumed = interrupted.place if interrupted and interrupted.shown and interrupted.paused else None
    if interrupted and (seen.role is Role.TOOL_NODE or interrupted.seen.end > spell.start):
        resumed = None
    took, rest = _take(notes, spell, place, resumed is not None)
    prompt = clip(_prompt(notes, spell), _LONGEST_OBJECTIVE)
    asked = prompt or (before.asked if before and in_sequence else None)
    step_before = None
    if sibling and before and sibling.trace == spell.trace and seen.step is not None:
        if sibling.seen.step == seen.step or not (before.seat.agent and before.seat.packet):
            step_before = before.step_before
        else:
            step_before = before.seat.agent, before.seat.packet
    beside_pause = False
    if sibling and before and sibling.trace == spell.trace:
        beside_pause = before.beside_pause or (sibling.paused and sibling.seen.end > spell.start)
    place = replace(place, took=took, rest=rest, asked=asked, step_before=step_before, beside_pause=beside_pause)

    if not (took or resumed or _is_agent(spell, above)):
        model = above if above and (seen.role is not Role.NODE and seen.role is not Role.TOOL_NODE) else None
        model = model or (before.seat if before and before.seat.acting else above)
        if model is None:
            return place
        acting = replace(place.seat, acting=model.acting, agent=model.agent, packet=model.packet)
        return replace(place, seat=replace(acting, objective=model.objective, ended=model.ended, waiting=model.waiting))

    seat = replace(place.seat, acting=spell.key, agent=seen.agent, hands_over=spell.hands_over)
    seat = replace(seat, ended=seen.ending is not Ending.OPEN)
    call = _call(notes, spell)
    latest = notes.previous(place.agent_lane, entry)
    last = latest.place if latest and latest.shown else None
    source = consumes = None
    objective = asked or (request_in(call.act.input) if call else above.objective if above else None)
    if resumed:
        packet, objective = resumed.seat.packet, resumed.seat.objective
    elif took:
        deed = notes.deed(took[-1][0])
        packet = packet_id(*took[-1])
        objective = (deed.offer.objective if deed and deed.offer else None) or objective
    elif seen.role is Role.PERSON:
        packet = None
    elif seen.sent and seen.role is not Role.GRAPH:
        packet = packet_id(spell.key)
        source, consumes = step_before or (seat.caller or USER, None)
    elif call and not seen.in_team:
        packet, source = packet_id(spell.key), seat.caller or USER
    elif latest and last and last.seat.packet and not last.failure and latest.seen.ending is not Ending.CANCELLED:
        packet, objective = last.seat.packet, asked or last.seat.objective
    else:
        packet, source = packet_id(place.agent_lane, latest and latest.key), seat.caller or USER

    failure, paused, successor = _outcome(notes, spell, place)
    if above and above.ended and not above.hands_over:
        waiting = paused and above.waiting
    else:
        waiting = paused and (successor is None or (successor.trace == spell.trace and successor.start < seen.end))
    seat = replace(seat, packet=packet, objective=clip(objective, _LONGEST_OBJECTIVE), waiting=waiting)
    return replace(place, seat=seat, source=source, consumes=consumes, failure=failure, paused=paused)


def helpers_and_successor(notes: Notes, place: Place) -> tuple[list[Spell], Spell | None]:
    """The steps after a spell that only work for it, and the next spell that does not."""
    helpers: list[Spell] = []
    for spell in islice(notes.spells(notes.after(place.sibling_lane, place.entry)), HELPERS):
        if spell.shown or len(helpers) == HELPERS - 1:
            return helpers, spell
        helpers.append(spell)
    return helpers, None


def _outcome(notes: Notes, spell: Spell, place: Place) -> tuple[str | None, bool, Spell | None]:
    helpers, successor = helpers_and_successor(notes, place)
    helpers = [each for each in helpers if each.trace == spell.trace]
    followed = successor is not None and successor.trace == spell.trace
    failure = spell.error or next((each.error for each in helpers if each.error), None)
    if successor and spell.hands_over and successor.trail.owner == spell.key and successor.error:
        # The error of the agent that it handed over to passed through its span.
        failure = None
    trace = notes.trace(spell.trace)
    at_top = place.seat.scope == run_scope(place.seat.run)
    if not failure and at_top and not followed and trace.root and not trace.agent_failed and trace.over(spell.start):
        failure = trace.root.error or None
    if spell.seen.ending is Ending.OPEN:
        failure = None
    return failure, not failure and any(each.paused for each in (spell, *helpers)), successor


def _is_agent(spell: Spell, above: Seat | None) -> bool:
    seen = spell.seen
    match seen.role:
        case Role.AGENT:
            # A client and a server, or two instrumentors, each trace the same invocation.
            return not (above and above.agent == seen.agent and spell.trail.tool is None)
        case Role.NODE if spell.holds_agent or spell.last_model:
            return True
        case Role.NODE:
            return seen.sent or (not spell.calls_tools and bool(spell.transfers or spell.error or spell.paused))
        case Role.INNER_NODE:
            return spell.holds_agent or bool(spell.transfers)
    return seen.role is not Role.TOOL_NODE


def _call(notes: Notes, spell: Spell) -> Deed | None:
    trail = spell.trail
    return notes.deed(deed_key(trail.owner, trail.tool)) if trail.owner and trail.tool else None


def _prompt(notes: Notes, spell: Spell) -> str | None:
    """A workflow agent calls no model, so it is taken to have been asked what its first member was."""
    for _ in range(WRAPPERS):
        if spell.prompt or spell.last_model:
            break
        first = next(notes.spells(notes.after(member_lane(spell.key), (1, ""))), None)
        if first is None or first.trail.tool:
            break
        spell = first
    return spell.prompt[1] if spell.prompt else None


def _take(
    notes: Notes, spell: Spell, place: Place, resumed: bool
) -> tuple[list[tuple[str, int]], list[tuple[str, int]]]:
    """Which of the transfers waiting for its agent a spell takes up, and which it leaves."""
    queue: list[tuple[str, int]] = []
    for _, key in notes.before(place.agent_lane, place.entry):
        if not is_deed(key):
            earlier = notes.spell(key)
            queue += reversed(earlier.place.rest if earlier and earlier.place else [])
            break
        queue.append((key, 0))
    seen = spell.seen
    offers = [
        (key, number, offer)
        for key, number in reversed(queue)
        if (deed := notes.deed(key)) and (offer := deed.offer) and number < offer.count
        # A graph that was stopped before a node runs it in a later trace, as its next step.
        if offer.crosses_traces or key.startswith(spell.trace) or offer.step == (seen.step or 0) - 1
    ]
    if not offers:
        return [], []
    # A transfer from an earlier step than the last was lost, and the agent is now answering a later one.
    offers = [each for each in offers if each[2].step == offers[-1][2].step]
    if resumed:
        return [], [(key, number) for key, number, _ in offers[:_LONGEST_QUEUE]]
    if seen.in_team and not seen.sent and seen.ending is not Ending.OPEN:
        return [(key, number) for key, number, _ in offers], []
    (key, number, offer), *others = offers
    rest = [(key, number + 1)] if number + 1 < offer.count else []
    return [(key, number)], rest + [(key, number) for key, number, _ in others[:_LONGEST_QUEUE]]


def offer_of(notes: Notes, deed: Deed) -> Offer | None:
    act, spell = deed.act, notes.spell(deed.trail.owner)
    source = notes.spell(spell.place.seat.acting) if spell and spell.place else None
    if not (spell and source and source.place):
        return None
    others = (other.act for key in spell.transfers if key != deed.key and (other := notes.deed(key)))
    stated = (other.name for other in others if other.proof is Proof.STATED)
    if act.proof is Proof.REPEATED and act.name in stated:
        return None
    at_top = source.place.seat.caller is None or source.trail.tool is not None
    if act.proof is Proof.POSSIBLE and not (at_top and spell.ended_with(act.start) and next(stated, "") == ""):
        return None
    target = act.name or _unnamed_target(notes, source, source.place)
    if target is None:
        return None
    seat = source.place.seat
    arguments = act.input or (spell.last_model[1] if spell.last_model else None)
    stated_objective = request_in(arguments)
    # A message about a transfer can be handled after its target has started.
    at = act.start if spell.seen.ending is Ending.OPEN else min(act.start, spell.seen.end)
    entry: Entry = (at, deed.key)
    return Offer(
        agent_lane(seat.scope, target),
        entry,
        target,
        spell.seen.step,
        act.count,
        act.crosses_traces,
        clip(stated_objective if stated_objective != target else None, _LONGEST_OBJECTIVE) or seat.objective,
        arguments,
    )


def _unnamed_target(notes: Notes, source: Spell, place: Place) -> str | None:
    successor = helpers_and_successor(notes, place)[1]
    if successor and successor.trace == source.trace:
        return successor.seen.agent if successor.seen.agent != source.seen.agent else None
    root = notes.trace(source.trace).root
    return missing_target(source.error or (root.error if root else None))
