"""What only a real server shows: sockets, waiting, ids in URLs, the first start and a crash."""

import json
import re
import subprocess
from concurrent.futures import ThreadPoolExecutor
from urllib.parse import quote

import pytest
from websockets.exceptions import InvalidStatus

from tests.support.agents import Agents, Api
from tests.support.server import eventually
from tests.support.services import program


def receive(socket):
    return json.loads(socket.recv(60))


def test_ids_are_any_text(server):
    agents = Agents(server.api(), "nightly/packets?#é %2F")
    packet = agents.hand_off("Q/A", "调研员")

    assert agents.packet(packet)["target"] == "调研员"
    assert [each["packetId"] for each in agents.api.items(f"runs/{quote(agents.run, safe='')}/packets")] == [packet]


def test_frames_are_answered_in_order_and_a_bad_one_closes_nothing(server):
    agents = Agents()
    for _ in range(300):
        agents.hand_off(payload="x" * 40_000 if len(agents.events) % 50 == 0 else None)

    with server.socket(server.api()) as socket:
        socket.send("{oops")
        for number, event in enumerate(agents.events):
            socket.send(json.dumps({"id": number, "events": [event]}))
        error, *receipts = (receive(socket) for _ in range(301))

    assert (error["type"], error["code"]) == ("error", "invalid_json")
    assert [(each["id"], each["accepted"]) for each in receipts] == [(number, 1) for number in range(300)]


def test_a_socket_needs_a_token_and_sending_needs_the_role(server):
    with pytest.raises(InvalidStatus), server.socket(Api(server.http, "wrong")):
        pass
    with server.socket(server.api("viewer")) as socket:
        socket.send(json.dumps(Agents().event("run.started")))
        assert receive(socket)["code"] == "forbidden"


def test_one_of_many_decisions_wins_and_reaches_everyone_who_waits(server):
    agents, approver = Agents(), server.api("approver")
    escalation = agents.escalate()
    with server.socket(server.api()) as raiser, server.socket(server.api()) as watcher, ThreadPoolExecutor(9) as pool:
        watcher.send(json.dumps({"watch": [escalation]}))
        raiser.send(json.dumps(agents.events))
        assert receive(raiser)["accepted"] == 1
        polling = pool.submit(server.api().read, f"escalations/{escalation}?wait=60")

        replies = list(pool.map(lambda n: approver.decide(escalation, "respond", note=str(n)), range(8)))

        (winner,) = (each.json() for each in replies if each.status_code == 200)
        heard = [receive(raiser), receive(watcher), polling.result()]
    assert [each["decision"] for each in heard] == [winner["decision"]] * 3


def test_the_api_docs_load_nothing_from_outside(server):
    page = server.http.get("/api/v1/docs").text

    assets = re.findall(r'(?:src|href)="([^"]+)"', page)

    assert assets
    assert all(each.startswith("/static/") and server.http.get(each).status_code == 200 for each in assets)


def test_the_first_start_prints_a_link_and_a_curl_line_that_work(start_server):
    program("curl")
    server = start_server(empty=True)
    printed = server.log.read_text()
    assert server.http.get("/p/default/").headers["location"].startswith("/sign-in/")

    pasted = subprocess.run(re.search(r"curl .*", printed)[0], shell=True, capture_output=True, check=True)
    server.http.get(re.search(r"http://\S+/sign-in/\S+", printed)[0])

    assert json.loads(pasted.stdout)["accepted"] == 1
    assert "Add CSV export" in server.http.get(re.search(r"see it at (\S+)", printed)[1]).text


def test_receipts_and_deadlines_outlive_a_crash(start_server):
    server = start_server()
    agents = Agents(server.api())
    packet = agents.hand_off(ackTimeoutMs=1_000)

    server.kill()
    server.start()

    eventually(lambda: agents.findings(packet) == {"unacknowledged"})


def test_the_demo_waits_for_a_person_even_through_a_restart(start_server):
    server = start_server("--demo")
    admin = server.api("admin", "demo")
    (waiting,) = eventually(lambda: admin.items("escalations?state=open"), 120)
    server.kill()
    server.start("--demo")

    admin.decide(waiting["escalationId"], "edit", proposal=waiting["proposal"] | {"amount": 90})

    run = eventually(lambda: (run := admin.read(f"runs/{waiting['runId']}"))["finished"] and run, 120)
    packets = {each["target"]: each for each in admin.items(f"runs/{run['runId']}/packets")}
    assert packets["refunder"]["result"]["resultSummary"] == "Refunded 90 EUR"
    assert (packets["critic"]["delivery"], packets["notifier"]["delivery"]) == ("rejected", "unacknowledged")
    assert (run["firstBreak"]["agent"], len(run["firstBreak"]["tainted"])) == ("policy-scout", 3)
    assert [each["runId"] for each in admin.items("runs?brokenBy=policy-scout")] == [run["runId"]]
    assert len(admin.items("runs?limit=100")) == 54
