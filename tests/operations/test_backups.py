"""Backing up a running installation, restoring it, and moving it to PostgreSQL and back."""

import gzip
import json
import stat

import pytest

from tests.operations.team import Load, assert_nothing_lost, through
from tests.support.agents import Agents
from tests.support.server import ROOT, Server

DEFAULT_MODE = {"DATABASE_URL": "", "REDIS_URL": "", "TRANSOM_SECRET_KEY": ""}


@pytest.fixture(scope="module")
def source(tmp_path_factory):
    """A server with some of everything, and a backup of it that was taken under load."""
    server = Server(tmp_path_factory.mktemp("source"), **DEFAULT_MODE).start()
    try:
        api = server.api("admin")
        server.http.get(server.sign_in_link())
        api.put_contract("refund", requireApproval=True)
        agents = Agents(api, run="odd")
        server.held = agents.hand_off(contract="refund", payload={"text": "NUL \0, half \ud83d and 🎉"})
        agents.work(agents.hand_off(idempotencyKey="pay-17"))
        agents.say("coder", "Long enough to be stored in pieces. " * 1000)
        api.decide(agents.escalate(), "reject", note="Too much")
        api.post("imports?filename=ahp.jsonl", (ROOT / "tests/data/captures/ahp/packets-complete.jsonl").read_bytes())
        server.backup = server.folder / "transom.backup"
        with Load([server], api) as server.load:
            before = list(server.load.receipted)
            server.run("backup", str(server.backup))
            server.load.progress()
        server.load.receipted = before
        yield server
    finally:
        server.kill()


@pytest.fixture
def fresh(tmp_path):
    servers = []

    def make(**environment):
        folder = tmp_path / f"restored-{len(servers)}"
        folder.mkdir()
        servers.append(Server(folder, **DEFAULT_MODE | environment))
        return servers[-1]

    yield make
    for each in servers:
        if hasattr(each, "process"):
            each.kill()


def tables(path):
    """The rows by table, with the keys of JSON columns in any order."""
    found = {}
    for line in map(json.loads, gzip.decompress(path.read_bytes()).splitlines()[1:-1]):
        if isinstance(line, dict):
            rows = found[line["table"]] = []
        else:
            rows.append(line)
    return found


def assert_carries_on(restored, source):
    api = through(restored, source.api("admin"))
    assert "Bearer trn_" not in restored.log.read_text()
    assert api.items("runs/odd/events") == source.api("admin").items("runs/odd/events")
    restored.http.cookies.update(source.http.cookies)
    assert restored.http.get("/p/default/inbox/").status_code == 200
    assert_nothing_lost(restored, source.load)
    assert api.decide(api.read(f"packets/{source.held}")["escalationId"], "approve").status_code == 200
    agents = Agents(api)
    assert agents.findings(agents.hand_off(idempotencyKey="pay-17")) == {"duplicate_work"}


def test_a_backup_taken_under_load_restores_to_a_working_installation(source, fresh):
    restored = fresh()

    restored.run("restore", str(source.backup))

    assert stat.S_IMODE(source.backup.stat().st_mode) == 0o600
    assert_carries_on(restored.start(), source)


def test_an_installation_moves_to_postgresql_whole(source, team, fresh, tmp_path):
    moved = fresh(DATABASE_URL=team.database, REDIS_URL=team.redis.url)

    moved.run("restore", str(source.backup))

    moved.run("backup", str(tmp_path / "again.backup"))
    assert tables(tmp_path / "again.backup") == tables(source.backup)
    assert_carries_on(moved.start(), source)


def test_a_damaged_backup_restores_nothing_and_a_database_in_use_is_not_touched(source, fresh, tmp_path):
    target, whole = fresh(), gzip.decompress(source.backup.read_bytes())
    cut, short = tmp_path / "cut", tmp_path / "short"
    cut.write_bytes(source.backup.read_bytes()[:-2000])
    short.write_bytes(gzip.compress(b"\n".join(whole.splitlines()[:-5])))

    for damaged in (cut, short):
        assert "not a whole backup" in target.run("restore", str(damaged), check=False).stderr
    target.run("restore", str(source.backup))

    assert "in use" in target.run("restore", str(source.backup), check=False).stderr
    assert "exists already" in source.run("backup", str(source.backup), check=False).stderr


def test_a_backup_from_an_older_schema_is_migrated_and_one_from_a_newer_is_refused(fresh, tmp_path):
    old, new, file = fresh(), fresh(), tmp_path / "old.backup"
    old.api("admin")
    old.run("migrate", "postmortems", "zero")
    old.run("backup", str(file))
    newer = tmp_path / "newer.backup"
    newer.write_bytes(gzip.compress(gzip.decompress(file.read_bytes()).replace(b"0001_initial", b"0999_later", 1)))

    assert "newer Transom" in new.run("restore", str(newer), check=False).stderr
    new.run("restore", str(file))

    assert "[ ]" not in new.run("showmigrations").stdout
    assert "postmortems.PostMortem" not in tables(file)
