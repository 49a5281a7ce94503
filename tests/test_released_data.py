"""What each release stored must open in this one. `tests/release.py` adds a folder; never change one that is there.

Each has a data folder, a backup of it, the export of its run `refund`, the OpenAPI document, and what the API
answered at the time. The token, the password and the secret key in them were made for these files and open nothing
else.
"""

import tarfile
from urllib.parse import quote

import pytest
from django.core.management import call_command

from tests.approvals.payments import claims_of
from tests.release import RELEASED, then
from tests.support.agents import Agents, Api
from tests.support.server import ROOT, Server

RELEASES = sorted(RELEASED.iterdir())
CAPTURE = sorted((ROOT / "tests/data/captures/pydantic-ai").glob("*.pb"))
PAGES = {
    "runs/refund/post-mortem/": ["The lookup had no contract.", "Add a schema for days", "It guessed the window"],
    "runs/refund/?room=research&tab=runbook": ["Research desk", "Check the policy first."],
    "inbox/?show=decided": ["by <bdi>admin</bdi>"],
}


def cut_to(now, before):
    """Without the fields that have been added since."""
    if isinstance(now, dict) and isinstance(before, dict):
        return {key: cut_to(value, before[key]) for key, value in now.items() if key in before}
    if isinstance(now, list) and isinstance(before, list) and len(now) == len(before):
        return list(map(cut_to, now, before))
    return now


def assert_answers_as_before(api, replies):
    for path, before in replies.items():
        assert cut_to(api.items(path), before) == before, path


def send_spans(api, files):
    for file in files:
        assert api.post("/v1/traces", file.read_bytes(), {"Content-Type": "application/x-protobuf"}).status_code == 200
    run = api.items("runs")[0]["runId"]
    return [(each["source"], each["target"], each["status"]) for each in api.items(f"runs/{run}/packets")]


@pytest.fixture(params=["data folder", pytest.param("backup", marks=pytest.mark.database)])
def opened(request, release, tmp_path):
    if request.param == "backup":
        server = Server(tmp_path)
        server.run("restore", str(release / "transom.backup"))
    else:
        server = Server(tmp_path, DATABASE_URL="", REDIS_URL="")
        with tarfile.open(release / "data.tar.gz") as archive:
            archive.extractall(tmp_path, filter="data")
    yield server.start()
    server.kill()


@pytest.mark.parametrize("release", RELEASES, ids=lambda each: each.name)
def test_an_installation_opens_whole_and_carries_on(release, opened):
    stored = then(release)
    api = Api(opened.http, stored["token"])
    later = stored.get("projects", {})

    for project in (stored, *later.values()):
        assert_answers_as_before(Api(opened.http, project["token"]), project["replies"])
    opened.run("rebuild")
    for project in (stored, *later.values()):
        assert_answers_as_before(Api(opened.http, project["token"]), project["replies"])

    for name, project in later.items():
        second = opened.api("approver", name)
        assert second.decide(project["waiting"], "approve").json()["state"] == "approved"
        for each in second.items("escalations"):
            assert sorted(claims_of(second, each["escalationId"], name, verify_exp=False)["approvers"]) == [
                "admin",
                "approver",
            ]

    csrf = opened.http.get("/sign-in/").cookies["transom_csrf"]
    person = {"username": "night-shift", "password": stored["password"], "csrfmiddlewaretoken": csrf}
    opened.http.post("/sign-in/", data=person)
    for path, texts in PAGES.items():
        page = opened.http.get(f"/p/default/{path}").text
        assert [text for text in texts if text not in page] == [], path
    opened.http.get(opened.sign_in_link())
    assert "Pager" in opened.http.get("/p/default/settings/notifications/").text
    assert "A typo" in opened.http.get("/p/default/settings/audit.csv").text

    # It holds the first five requests of this capture.
    assert send_spans(api, CAPTURE[5:]) == send_spans(opened.new_project()[1], CAPTURE)
    agents = Agents(api)
    assert api.decide(agents.packet(stored["held"])["escalationId"], "approve").status_code == 200
    assert agents.packet(stored["held"])["delivery"] == "awaiting"
    assert agents.findings(agents.hand_off(idempotencyKey="refund-88212")) == {"duplicate_work"}


@pytest.mark.parametrize("release", RELEASES, ids=lambda each: each.name)
def test_old_traces_are_inferred_again_and_keep_their_verdicts(release, opened):
    api = Api(opened.http, then(release)["token"])

    def traced():
        packets = (each for run in api.items("runs") for each in api.items(f"runs/{quote(run['runId'], '')}/packets"))
        return [each for each in packets if each["packetId"].startswith("otel-")]

    old = traced()
    for packet in old:
        assert api.post(f"packets/{packet['packetId']}/verdict", {"verdict": "WARN"}).status_code == 200

    opened.run("reinfer")

    new = traced()
    assert old and all(each["basis"] for each in new)
    assert [(each["source"], each["target"], each["status"]) for each in new] == send_spans(
        opened.new_project()[1], CAPTURE[:5]
    )
    successors = [api.read(f"packets/{each['packetId']}") for each in old]
    assert [(each["target"], each["verdict"]) for each in successors] == [(each["target"], "WARN") for each in old]
    opened.run("reinfer")
    assert traced() == new


@pytest.mark.parametrize("release", RELEASES, ids=lambda each: each.name)
def test_an_export_is_restored(release, api):
    admin, before = api("admin"), then(release)["replies"]["runs/refund/packets"]

    assert admin.post("imports", (release / "export.jsonl").read_bytes()).json()["refused"] == []

    # A person's placing of an agent belongs to the project, and not to the run.
    before = [{key: value for key, value in each.items() if key != "targetRoom"} for each in before]
    assert cut_to(admin.items("runs/refund/packets"), before) == before


def test_the_migrations_match_the_models(db):
    call_command("makemigrations", check=True, dry_run=True, verbosity=0)
