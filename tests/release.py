"""`python -m tests.release` adds this version's folder to tests/data/released.

It upgrades the data of the latest release, so that all of that is carried on, and adds a project that uses what is new.
"""

import gzip
import json
import shutil
import sqlite3
import tarfile
import tempfile
import tomllib
from contextlib import closing
from pathlib import Path
from urllib.parse import quote

from tests.approvals.payments import put_rule
from tests.openapi import DOCUMENT
from tests.support import long_talk
from tests.support.agents import Agents, Api
from tests.support.server import ROOT, Server, eventually

RELEASED = ROOT / "tests/data/released"
VERSION = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["version"]
TRACES = ["langgraph/supervisor_that_comes_back", "langgraph/diamond_whose_join_fails"]


def then(release):
    return json.loads(gzip.decompress((release / "replies.json.gz").read_bytes()))


def fill(server, project):
    """Returns an admin's Api, and a request that has one of the two approvals that it needs."""
    admin, agents = server.api("admin", project), Agents(server.api("agent", project), "payment")
    recorded = [gzip.decompress((ROOT / f"tests/data/apps/{name}.pb.gz").read_bytes()) for name in TRACES]
    for body in (*recorded, *long_talk.span_requests("long talk", 10, spans_a_request=8)):
        admin.post("/v1/traces", body, {"Content-Type": "application/x-protobuf"}).raise_for_status()
    put_rule(admin)
    paid, waiting = (agents.escalate(proposal={"amount": amount}) for amount in (900, 950))
    for api, escalation in ((server.api("approver", project), paid), (admin, paid), (admin, waiting)):
        api.decide(escalation, "approve").raise_for_status()
    (problem,) = eventually(lambda: admin.items("problems"))
    admin.post(f"problems/{problem['problemId']}/state", {"state": "resolved"}).raise_for_status()
    return admin, waiting


def replies_of(api):
    paths = ["runs", "escalations", "contracts", "routes", "approval-rules", "problems"]
    for run in (quote(each["runId"], safe="") for each in api.items("runs")):
        packets = api.items(f"runs/{run}/packets")
        paths += [f"runs/{run}/packets", f"runs/{run}/events"]
        paths += [f"packets/{quote(each['packetId'], safe='')}/calls" for each in packets[-2:]]
    return {path: api.items(path) for path in paths}


def anonymous(entry):
    return entry.replace(uid=0, gid=0, uname="", gname="", deep=False)


def main():
    latest, folder = max(RELEASED.iterdir(), key=lambda each: [*map(int, each.name.split("."))]), RELEASED / VERSION
    folder.mkdir()
    with tempfile.TemporaryDirectory() as scratch:
        with tarfile.open(latest / "data.tar.gz") as archive:
            archive.extractall(scratch, filter="data")
        server, stored = Server(scratch, DATABASE_URL="", REDIS_URL="").start(), then(latest)
        try:
            admin, waiting = fill(server, f"shop-{VERSION}")
            first = Api(server.http, stored["token"])
            stored["replies"] = {path: first.items(path) for path in stored["replies"]}
            added = {"token": admin.token, "waiting": waiting, "replies": replies_of(admin)}
            stored["projects"] = stored.get("projects", {}) | {f"shop-{VERSION}": added}
            (folder / "export.jsonl").write_bytes(first.get("runs/refund/export").content)
            server.run("backup", str(folder / "transom.backup"))
        finally:
            server.process.terminate()
            server.process.wait()
        with closing(sqlite3.connect(Path(scratch, "data/transom.sqlite3"))) as database:
            database.execute("VACUUM")
        with tarfile.open(folder / "data.tar.gz", "w:gz") as archive:
            for name in ("data/transom.sqlite3", "data/secret-key"):
                archive.add(Path(scratch, name), name, filter=anonymous)
    (folder / "replies.json.gz").write_bytes(gzip.compress(json.dumps(stored).encode()))
    shutil.copy(DOCUMENT, folder)


if __name__ == "__main__":
    main()
