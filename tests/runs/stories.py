"""Runs for the pages to show."""

import time

from tests.support.agents import START, Agents


def deliver(api, agents):
    """Send in one go the events that have piled up in agents without an api."""
    for start in range(0, len(agents.events), 5_000):
        assert api.post("events", agents.events[start : start + 5_000]).json()["refused"] == []
    agents.api = api
    return agents


def lately():
    """Agents whose clock started a minute ago."""
    agents = Agents()
    agents.seconds = int(time.time()) - 60 - START
    return agents


def refund(agents):
    """A bad result that travels downstream, a rejection, a silent receiver and a question. Returns the packets."""
    agents.send("run.started", name="Refund request", tags=["refunds"])
    for agent, room in {"planner": "intake", "lead": "research", "writer": "writing", "critic": "review"}.items():
        agents.send("agent.joined", None, agent, room=room)
    ids = {"decide": agents.hand_off("planner", "lead", objective="Decide on order 88213")}
    agents.acknowledge(ids["decide"])
    agents.say("lead", "Splitting this two ways.")
    days = {"type": "object", "properties": {"days": {"type": "number"}}}
    ids["orders"] = agents.hand_off("lead", "orders-scout", parentPacketId=ids["decide"])
    ids["policy"] = agents.hand_off("lead", "policy-scout", parentPacketId=ids["decide"], outputSchema=days)
    agents.work(ids["orders"], resultSummary="Found 2 orders")
    agents.work(ids["policy"], output={"clause": "4.2", "days": "about a month"})
    agents.end(ids["decide"])
    ids["draft"] = agents.hand_off("lead", "writer", consumes=[ids["decide"]])
    agents.work(ids["draft"])
    ids["check"] = agents.hand_off("writer", "critic", reviews=[ids["draft"]])
    agents.send("packet.rejected", ids["check"], reason="No sources attached")
    ids["notify"] = agents.hand_off("planner", "notifier", ackTimeoutMs=1)
    ids["pay"] = agents.hand_off("lead", "refunder")
    agents.acknowledge(ids["pay"])
    agents.escalate(ids["pay"], "Refund 900 EUR?", proposal={"amount": 900})
    return ids


def busy(agents, count, broken=(), rooms=4):
    """Many small handoffs round a ring of rooms, of which the `broken` ones are rejected."""
    packets = []
    for number in range(count):
        packets.append(agents.hand_off(f"agent {number % rooms}", f"agent {(number + 1) % rooms}"))
        if number in broken:
            agents.send("packet.rejected", packets[-1], reason="No sources attached")
        else:
            agents.work(packets[-1], resultSummary=f"Part {number} is written")
    return packets


def acted_out(agents, routes):
    """One of tests.rooms.scenes.SHAPES, as events."""
    names = {name: name.partition("/")[::2] for route in routes for name in route[:2]}
    for room, agent in names.values():
        agents.send("agent.joined", None, agent or room, room=room)
    for source, target, *more in routes:
        fields = more[0] if more else {}
        parent = {"parentPacketId": f"{agents.run}-root"} if fields.get("parent") else {}
        packet = agents.hand_off(*(names[each][1] or names[each][0] for each in (source, target)), **parent)
        if "word" in fields:
            agents.send("packet.rejected", packet, reason=fields["note"])
        else:
            agents.work(packet)
    agents.send("run.finished")
    return agents
