"""A watched process starts, forks, is signalled and ends as it would unwatched, and its spans arrive."""

import os
import signal
import socket
import sys

import httpx
import pytest

from harness import PATIENCE, eventually
from watched import WATCH, attributes, finish

WORK = "with span('work'): print('done')\n"
WAIT = "with span('work'): print('working', flush=True); input()\n"
# A heartbeat is due only after ten seconds.
QUICK_HEARTBEAT = "from transom_client._watching import sender\nsender.HEARTBEAT_SECONDS = 0.05\n"


def test_it_says_where_to_watch_and_passes_on_the_exit_status(programs, server):
    printed, said = finish(programs.start(WORK, "sys.exit(7)"), status=7)

    assert (printed, said[-1]) == ("done\n", f"transom: Watch at {server.url}/p/shop/")


def test_a_start_is_reported_and_the_heartbeat_names_its_trace(programs, receiver):
    app = programs.start(QUICK_HEARTBEAT, "with span('outer'), span('work'): input()")

    start, outer_start = receiver.start_of("work"), receiver.start_of("outer")
    eventually(lambda: [start.trace_id.hex()] in receiver.heartbeats)
    finish(app)

    work, outer = receiver.span("work"), receiver.span("outer")
    assert (start.parent_span_id, start.start_time_unix_nano) == (work.span_id, work.start_time_unix_nano)
    assert attributes(start) == {
        "logfire.span_type": "pending_span",
        "logfire.pending_parent_id": outer.span_id.hex(),
        "transom.watched": True,
    }
    assert attributes(outer_start)["logfire.pending_parent_id"] == "0" * 16
    assert len({span.span_id for span in receiver.all}) == len(receiver.all) == 4


def test_threads_and_tasks_lose_no_span_and_quick_ones_have_no_start(programs, receiver):
    programs.run("""
        import asyncio, threading
        async def task():
            with span("task"):
                await asyncio.sleep(0)
        async def tasks():
            for _ in range(50):
                await asyncio.gather(task(), task())
        for _ in range(8):
            threading.Thread(target=asyncio.run, args=[tasks()]).start()
    """)

    assert len({span.span_id for span in receiver.spans}) == len(receiver.spans) == 800
    assert len(receiver.all) < 1000


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_a_signal_ends_it_as_usual_and_what_had_ended_is_sent(programs, receiver, number):
    # A shell ignores SIGINT in what it runs in the background, and the app would inherit that.
    inherited = signal.signal(signal.SIGINT, signal.default_int_handler)
    app = programs.start("with span('before'): pass\n", WAIT)
    signal.signal(signal.SIGINT, inherited)
    app.stdout.readline()

    os.killpg(app.pid, number)
    app.wait(PATIENCE)

    _, said = finish(app, status=-number)
    assert receiver.names == (["before", "work"] if number == signal.SIGINT else ["before"])
    assert (said[-1] == "KeyboardInterrupt") == (number == signal.SIGINT)


def test_the_apps_own_handler_of_sigterm_stays_in_charge(programs, receiver):
    printed, _ = programs.run("""
        import signal
        with span("work"):
            before = signal.signal(signal.SIGTERM, lambda *args: (before(*args), print("handled")))
            signal.raise_signal(signal.SIGTERM)
    """)

    assert (printed, receiver.names) == ("handled\n", ["work"])


def test_a_forked_child_sends_its_own_spans_and_not_its_parents(programs, receiver):
    programs.run("""
        with span("before"): pass
        with span("parent"):
            if not os.fork():
                with span("child"): pass
                os._exit(0)
            os.wait()
    """)

    assert receiver.names == ["before", "child", "parent"]


@pytest.mark.parametrize("method", ["fork", "spawn"])
def test_a_pool_that_is_closed_loses_nothing(programs, receiver, method):
    _, said = programs.run(f"""
        import multiprocessing
        def job(n):
            with span("job"): pass
        if __name__ == "__main__":
            with multiprocessing.get_context("{method}").Pool(2) as pool:
                pool.map(job, range(6), 1)
    """)

    assert (receiver.names, len([line for line in said if "Watch at" in line])) == (["job"] * 6, 1)


def test_each_worker_of_a_forking_server_is_watched(programs, receiver):
    programs.write("""
        with span("loading"): pass
        def application(environ, respond):
            with span("request"):
                respond("200 OK", [])
                return [str(os.getpid()).encode()]
    """)
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    options = ["--preload", "--workers=2", "--max-requests=1", f"--bind=127.0.0.1:{port}"]
    server = programs.launch(WATCH, sys.executable, "-m", "gunicorn", *options, "app", HOME=str(programs.folder))
    while "Listening at" not in (line := server.stderr.readline()):
        assert line

    workers = {httpx.get(f"http://127.0.0.1:{port}", timeout=PATIENCE).text for _ in range(3)}
    server.terminate()

    finish(server)
    assert (len(workers), receiver.names) == (3, ["loading", *["request"] * 3])


@pytest.mark.parametrize(
    ("variables", "reason"),
    [
        ({"TRANSOM_TOKEN": ""}, "TRANSOM_TOKEN is not set"),
        ({"TRANSOM_URL": "localhost:8000"}, "TRANSOM_URL must look like"),
        ({"OTEL_SDK_DISABLED": "true"}, "OTEL_SDK_DISABLED"),
    ],
)
@pytest.mark.parametrize("under", [(WATCH,), ()], ids=["command", "call"])
def test_without_what_it_needs_it_says_so_once_and_traces_nothing(programs, variables, reason, under):
    call = "" if under else "from transom_client import watch\nassert not watch() and not watch()\n"

    printed, said = programs.run(call, "with span('work') as s: print(s.is_recording())", under=under, **variables)

    assert (printed, len(said)) == ("False\n", 1)
    assert reason in said[0]


def test_a_token_that_may_not_send_is_named_as_the_cause(programs, server):
    printed, said = programs.run(WORK, TRANSOM_TOKEN=server.token("viewer"))

    assert printed == "done\n"
    assert "refused the token" in said[-1]


def test_with_no_server_it_says_so_once(programs, relay):
    relay.cut()

    printed, said = programs.run(WORK, "time.sleep(0.7)\n", WORK, TRANSOM_URL=relay.url)

    assert (printed, len(said)) == ("done\ndone\n", 1)
    assert f"Cannot reach Transom at {relay.url}" in said[0]


def test_a_server_that_comes_late_gets_everything(programs, receiver):
    receiver.status = 503
    app = programs.start("with span('before'): pass\n", WAIT)
    eventually(lambda: len(receiver.headers) > 2)

    receiver.status = None
    receiver.start_of("work")

    finish(app)
    assert receiver.names == ["before", "work"]


def test_the_environments_own_sitecustomize_still_runs(programs, receiver):
    (programs.folder / "site").mkdir()
    (programs.folder / "site/sitecustomize.py").write_text("print('mine')")

    printed, _ = programs.run(WORK, PYTHONPATH=str(programs.folder / "site"))

    assert (printed, receiver.names) == ("mine\nmine\ndone\n", ["work"])


def test_a_command_that_does_not_exist(programs, receiver):
    _, said = finish(programs.launch(WATCH, "app.py"), status=127)

    assert said[-1].endswith("Try: transom-watch python app.py")
