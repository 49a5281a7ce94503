"""Exit and fork, each in a program of its own."""

import subprocess
import sys
from textwrap import dedent

import pytest

from harness import PATIENCE

# A loaded machine may need longer for the flush at exit than an app would want to wait.
PRELUDE = f"""
import multiprocessing, os, sys, threading
import transom_client._connection
from transom_client import Transom
transom_client._connection.EXIT_SECONDS = {PATIENCE}
"""


def program(source, *arguments, prelude=PRELUDE):
    done = subprocess.run(
        [sys.executable, "-c", prelude + dedent(source), *arguments], capture_output=True, text=True, timeout=PATIENCE
    )
    assert done.returncode == 0, done.stderr
    return done


def test_events_are_flushed_at_exit(server, person, unique):
    source = "Transom(sys.argv[1]).run('Brief', run_id=sys.argv[2]).agent('lead').say('Bye.')"

    done = program(source, server.url.replace("127.0.0.1", "localhost"), unique)

    assert (person.messages(unique), done.stderr) == (["Bye."], "")


def test_a_program_exits_although_the_server_is_away(relay):
    relay.cut()

    done = program("Transom(sys.argv[1]).run('Alone')", relay.url, prelude=PRELUDE.rpartition("transom_client.")[0])

    assert "1 event(s) did not reach Transom" in done.stderr


@pytest.mark.parametrize("connected", [True, False], ids=["connected", "connecting"])
def test_parent_and_forked_children_each_send_their_own(person, unique, connected):
    source = """
        transom = Transom()
        with transom.run("Forks", run_id=sys.argv[1]) as run:
            lead = run.agent("lead")
            if sys.argv[2] == "True":
                transom.flush(None)
            for number in range(3):
                lead.say(f"parent {number}")
                packet = lead.hand_off("clerk", f"Refund {number}")
                if not os.fork():
                    with transom.accept(packet.id) as work:
                        work.say(f"child {number}")
                    sys.exit()
                assert os.wait()[1] == 0
            lead.say("parent again")
    """

    program(source, unique, str(connected))

    expected = ["child 0", "child 1", "child 2", "parent 0", "parent 1", "parent 2", "parent again"]
    assert sorted(person.messages(unique)) == expected
    assert [packet["status"] for packet in person.packets(unique)] == ["completed"] * 3
    assert len(person.events(unique, "run.finished")) == 1


def test_a_child_of_multiprocessing_flushes_too(person, unique):
    source = """
        lead = Transom().run("Pool", run_id=sys.argv[1]).agent("lead")
        child = multiprocessing.get_context("fork").Process(target=lead.say, args=["From the child."])
        child.start()
        child.join()
    """

    program(source, unique)

    assert person.messages(unique) == ["From the child."]


def test_a_client_for_each_request_leaks_no_threads_or_sockets(person, unique):
    source = """
        for number in range(200):
            Transom().run(run_id=sys.argv[1]).agent("lead").say(str(number))
        Transom().flush(None)
        print(threading.active_count(), len(os.listdir("/dev/fd")))
    """

    threads, files = map(int, program(source, unique).stdout.split())

    assert (threads, len(person.messages(unique))) == (2, 200)
    assert files < 20


def test_a_program_that_is_killed_and_rerun_asks_once_and_pays_once(person, unique):
    source = """
        from transom_client import Duplicate
        with Transom().run("Rerun", run_id=sys.argv[1]) as run:
            packet = run.agent("lead").hand_off("clerk", "Refund", packet_id=run.id, payload=900, expected_output="Id")
            try:
                with run.agent("clerk").accept(packet.id, claim_id="job-7") as work:
                    amount = work.escalate("Refund?", proposal=work.payload).proposal
                    print("paid", work.complete(amount).output)
            except Duplicate as duplicate:
                print("had paid", duplicate.earlier.output)
    """
    with subprocess.Popen([sys.executable, "-c", PRELUDE + dedent(source), unique]) as first:
        try:
            person.asked(unique)
        finally:
            first.kill()
    person.answer(unique, "edit", proposal=90)

    assert [program(source, unique).stdout for _ in range(2)] == ["paid 90\n", "had paid 90\n"]
    assert (len(person.events(unique, "escalation.raised")), person.read("packets", unique)["findings"]) == (1, [])
