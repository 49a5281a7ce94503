"""Problems on two servers and a worker, and across a rebuild, a backup and an upgrade."""

import sqlite3
import tarfile
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

from tests.operations.team import metric, through
from tests.problems.stories import Team, without
from tests.support.agents import Api
from tests.support.server import Server, eventually
from tests.test_released_data import RELEASES, then


def test_two_servers_count_each_packet_once_and_a_backup_keeps_it_all(team, tmp_path):
    servers = team.servers(2)
    team.worker()
    senders = [Team(through(each, servers[0].api("admin"))) for each in servers]

    def send(sender, *arguments):
        for _ in range(20):
            sender.run(*arguments)
            sender.problems()

    with ThreadPoolExecutor(2) as pool:
        list(pool.map(send, senders))
        list(pool.map(lambda each: send(each, without("sources"), "KeyError: 'sources'", "1.5.0"), senders))
    senders[0].run(without("sources"), "KeyError: 'sources'")
    eventually(lambda: metric(servers[1], "transom_route_breaks", target="writer") == 41)
    (problem,) = senders[1].problems()
    ignored = senders[1].api.post(f"problems/{problem['problemId']}/state", {"state": "ignored"}).json()
    servers[0].run("rebuild")
    assert senders[0].problems() == [ignored]

    servers[0].run("backup", str(tmp_path / "backup"))
    (tmp_path / "restored").mkdir()
    restored = Server(tmp_path / "restored", DATABASE_URL="", REDIS_URL="")
    team.members.append(restored)
    restored.restore(tmp_path / "backup")
    after = Team(through(restored.start(), senders[0].api))
    assert after.problems() == [ignored]
    assert " 40 handoffs" in after.findings(without("topic"))[0]["message"]


def test_an_upgrade_opens_the_problems_of_the_past_and_learns_from_it(tmp_path):
    server = Server(tmp_path, DATABASE_URL="", REDIS_URL="")
    with tarfile.open(RELEASES[0] / "data.tar.gz") as archive:
        archive.extractall(tmp_path, filter="data")
    try:
        api = Api(server.start().http, then(RELEASES[0])["token"])
        broken = [run for run in api.items("runs") if run["firstBreak"]]

        assert 0 < sum(each["count"] for each in api.items("problems")) <= len(broken)
        with closing(sqlite3.connect(next((tmp_path / "data").glob("*.sqlite3")))) as database:
            eventually(lambda: database.execute("SELECT SUM(unread) FROM learning").fetchone() == (0,))
            assert database.execute("SELECT COUNT(*) FROM route").fetchone()[0] > 0
            assert database.execute("SELECT COUNT(*) FROM problem WHERE news != '' OR announced").fetchone() == (0,)
    finally:
        server.kill()
