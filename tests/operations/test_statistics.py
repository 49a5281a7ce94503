"""PostgreSQL's planner hears of a project that has grown, without waiting for autovacuum."""

from tests.benchmarks.harness import bodies
from tests.support.server import eventually
from tests.support.services import query


def test_an_event_of_a_new_project_is_found_by_its_index(team):
    (server,) = team.servers(1)
    query(team.database, "ALTER TABLE event SET (autovacuum_enabled = false)")

    def fill():
        name, api = server.new_project()
        assert sum(api.post("events", body).json()["accepted"] for body in bodies(4, 50)) == 1_000
        return query(team.database, f"SELECT id FROM handoffs_project WHERE name = '{name}'")[0][0]

    def plan(project_id, condition=""):
        explain = f"EXPLAIN (FORMAT JSON) SELECT * FROM event WHERE project_id = {project_id} {condition}"
        return query(team.database, explain)[0][0][0]["Plan"]

    fill()
    query(team.database, "ANALYZE event")
    project_id = fill()

    eventually(lambda: plan(project_id)["Plan Rows"] == 1_000)
    assert plan(project_id, "AND event_id = 'e'")["Index Name"] == "event_key"
    of_a_trace = "AND basis = 'trace t' AND basis <> 'trace ' || run_id"
    assert plan(project_id, of_a_trace)["Index Name"] == "event_basis"
