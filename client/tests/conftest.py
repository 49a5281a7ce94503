import logging
import os
import shutil
import signal
import uuid

import pytest

from harness import COMMAND, PATIENCE, Person, Relay, Server
from transom_client import Transom
from watched import Programs, Receiver

# No framework may report to its vendor, and loopback needs no proxy.
os.environ.update(LANGSMITH_TRACING="false", LANGCHAIN_TRACING_V2="false", no_proxy="*")
os.environ.pop("OPENAI_API_KEY", None)
# Some tests lose events on purpose, which the client would otherwise report on stderr at exit.
logging.getLogger("transom_client").addHandler(logging.NullHandler())


def pytest_addoption(parser):
    parser.addoption("--forbid-skips", action="store_true", help="fail if any test is skipped")


def pytest_sessionfinish(session):
    skipped = session.config.pluginmanager.get_plugin("terminalreporter").stats.get("skipped")
    if skipped and session.config.getoption("--forbid-skips"):
        session.exitstatus = pytest.ExitCode.TESTS_FAILED


@pytest.fixture(scope="session")
def server(tmp_path_factory):
    if not shutil.which(COMMAND[0]):
        pytest.skip(f"{COMMAND[0]} is not installed; set TRANSOM to the command that runs the server")
    server = Server(tmp_path_factory.mktemp("transom"))
    try:
        server.start()
        yield server
    finally:
        server.kill()


@pytest.fixture(scope="session")
def person(server):
    person = Person(server)
    yield person
    # Releases the threads that tests left waiting.
    for question in person.inbox():
        person.decide(question, "reject", note="The tests are over")


@pytest.fixture(autouse=True)
def _environment(server, monkeypatch):
    monkeypatch.setenv("TRANSOM_URL", server.url)
    monkeypatch.setenv("TRANSOM_TOKEN", server.token("agent"))


@pytest.fixture
def transom():
    return Transom(server_timeout=PATIENCE)


@pytest.fixture
def run(transom, request):
    return transom.run(request.node.name)


@pytest.fixture
def lead(run):
    return run.agent("lead", room="research")


@pytest.fixture
def clerk(run):
    return run.agent("clerk", room="payments")


@pytest.fixture
def unique():
    return f"u{uuid.uuid4().hex[:12]}"


@pytest.fixture
def relay(server):
    """It keeps its port afterwards, so that a client which is still retrying cannot reach someone else's."""
    relay = Relay(server.port)
    yield relay
    relay.mend()


@pytest.fixture
def tracer_provider(server):
    from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter
    from opentelemetry.sdk.trace import TracerProvider
    from opentelemetry.sdk.trace.export import BatchSpanProcessor

    exporter = OTLPSpanExporter(
        f"{server.url}/v1/traces", headers={"Authorization": f"Bearer {server.token('agent')}"}, timeout=PATIENCE
    )
    provider = TracerProvider()
    provider.add_span_processor(BatchSpanProcessor(exporter))
    yield provider
    provider.shutdown()


@pytest.fixture
def programs(tmp_path):
    programs = Programs(tmp_path)
    yield programs
    for process in programs.started:
        if process.poll() is None:
            os.killpg(process.pid, signal.SIGKILL)
            process.communicate()


@pytest.fixture
def receiver(_environment, monkeypatch):
    """Stands where Transom would, for tests of what is sent."""
    with Receiver() as receiver:
        monkeypatch.setenv("TRANSOM_URL", receiver.url)
        yield receiver


@pytest.fixture
def two_approvals(server, person):
    """Puts the agent "careful" under a rule. Calling it approves a run's question twice, perhaps with an edit."""
    person.http.put("approval-rules/large", json={"askedBy": "careful", "approvals": 2}).raise_for_status()
    other = {"Authorization": f"Bearer {server.token('approver')}"}

    def approve(run_id, waiting, edited=None):
        [question] = person.asked(run_id)
        view = person.decide(question, "edit" if edited else "approve", proposal=edited).raise_for_status().json()
        assert view["state"] == "open" and not waiting.done()
        last = {"decision": "approve", "revision": view["revision"]}
        person.http.post(f"escalations/{view['escalationId']}/decision", json=last, headers=other).raise_for_status()

    return approve
