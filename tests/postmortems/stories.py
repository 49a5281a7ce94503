"""Runs that several tests tell."""

SCHEMA = {"type": "object", "properties": {"days": {"type": "integer"}}, "required": ["days"]}


def refund(agents, days="about a month", rule="EU"):
    """A scout answers for its lead, and a writer builds on the lead. With text for `days`, the scout's work is bad."""
    agents.send("run.started", name="Refund request")
    lead = agents.hand_off("planner", "lead", objective="Decide on the refund")
    agents.acknowledge(lead)
    scout = agents.hand_off(
        "lead", "scout", objective="Find the window", parentPacketId=lead, payload={"rule": rule}, outputSchema=SCHEMA
    )
    agents.acknowledge(scout)
    agents.say("scout", "Reading the policy now")
    agents.end(scout, output={"days": days}, usage={"tokens": 300, "cost": 0.03})
    agents.end(lead, output={"refund": True}, usage={"tokens": 500, "cost": 0.05})
    writer = agents.hand_off("planner", "writer", objective="Write the reply", consumes=[lead])
    agents.work(writer, output="Dear customer", usage={"tokens": 200, "cost": 0.02})
    clerk = agents.hand_off("planner", "clerk", objective="File the case")
    agents.work(clerk, usage={"tokens": 1000, "cost": 0.1})
    agents.send("run.finished")
    return lead, scout, writer
