def test_a_late_acknowledgement_is_remembered(agents, clock):
    packet = agents.hand_off(ackTimeoutMs=30_000)
    clock.advance(29)
    assert agents.findings(packet) == set()
    clock.advance(2)
    assert agents.packet(packet)["findings"][0]["message"] == "coder did not acknowledge it within 30 s."

    agents.acknowledge(packet)

    assert agents.findings(packet) == {"late_ack"}


def test_the_projects_deadline_serves_when_none_is_stated(agents, clock, project):
    project.ack_timeout_ms = 5_000
    project.save(update_fields=["ack_timeout_ms"])
    usual, patient = agents.hand_off(), agents.hand_off(ackTimeoutMs=0)

    clock.advance(6)
    clock.advance(6)

    assert (agents.findings(usual), agents.findings(patient)) == ({"unacknowledged"}, set())
    assert [each["origin"] for each in agents.api.items(f"events?packetId={usual}")] == ["sender", "transom"]


def test_a_stall_clears_when_the_work_ends(agents, clock):
    packet = agents.hand_off(timeoutMs=10_000)
    agents.acknowledge(packet)
    clock.advance(11)
    assert agents.findings(packet) == {"stalled"}

    agents.end(packet)

    assert agents.findings(packet) == set()


def test_deadlines_stand_still_while_a_descendant_waits_for_a_person(agents, api, clock):
    top = agents.hand_off(timeoutMs=10_000)
    middle = agents.hand_off("coder", "helper", parentPacketId=top)
    bottom = agents.hand_off("helper", "clerk", parentPacketId=middle)
    for packet in (top, middle, bottom):
        agents.acknowledge(packet)
    clock.advance(6)
    first, second = agents.escalate(bottom), agents.escalate(middle)
    for escalation in (first, second):
        clock.advance(3_600)
        api("approver").decide(escalation, "approve")

    clock.advance(3)
    assert agents.findings(top) == set()
    clock.advance(2)
    assert agents.findings(top) == {"stalled"}


def test_a_parent_that_arrives_after_its_childs_escalation_waits_too(agents, clock):
    agents.escalate(agents.hand_off("coder", "helper", parentPacketId="late"))

    agents.send("packet.created", "late", "planner", target="coder", ackTimeoutMs=1_000)
    clock.advance(3_600)

    assert agents.packet("late")["delivery"] == "awaiting"


def test_a_new_target_gets_the_whole_deadline(agents, clock):
    packet = agents.hand_off(ackTimeoutMs=10_000)
    agents.acknowledge(packet)
    clock.advance(600)

    agents.send("packet.assigned", packet, "router", target="tester")

    clock.advance(9)
    assert agents.findings(packet) == set()
    clock.advance(2)
    assert agents.findings(packet) == {"unacknowledged"}
