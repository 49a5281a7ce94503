"""What 10,000 waiting agents cost a server, and how soon all have their answer when the answers come at once."""

import asyncio
import os
import resource
import time
from functools import partial

from tests.benchmarks.figures import wait_until_reviewed
from tests.benchmarks.harness import Figure, fresh_server
from tests.benchmarks.process import cpu_seconds, process_status
from tests.support.agents import Agents
from tests.support.crowd import Crowd, until

AGENTS = int(os.environ.get("WAITING_AGENTS", "10000"))
KINDS = {
    "sockets": lambda crowd, each: crowd.socket(each),
    "polls": lambda crowd, each: crowd.poll(each, "wait=55"),
    "short-polls": lambda crowd, each: crowd.poll(each, "wait=25"),
    "hooks": lambda crowd, each: crowd.hook(each, timeout=3600),
}
_ARRIVING_SECONDS, _MEASURED_SECONDS = 25, 60


def _has_run(api, run):
    return api.get(f"runs/{run}").status_code == 200


async def _run(server, kind):
    api = server.api("agent")
    crowd, waits = Crowd(server, api), []
    ids = [f"session-{n}" for n in range(AGENTS)] if kind == "hooks" else crowd.escalate(AGENTS)
    for start in range(0, AGENTS, 100):
        waits += [asyncio.create_task(KINDS[kind](crowd, each)) for each in ids[start : start + 100]]
        await asyncio.sleep(_ARRIVING_SECONDS * 100 / AGENTS)
        if kind == "hooks":
            await until(partial(_has_run, api, ids[len(waits) - 1]))
    # The runs that were raised are reviewed in the background first.
    await asyncio.to_thread(wait_until_reviewed, server)
    began = cpu_seconds(server)
    await asyncio.sleep(_MEASURED_SECONDS)
    share = (cpu_seconds(server) - began) / _MEASURED_SECONDS
    threads, megabytes = process_status(server, "Threads"), process_status(server, "VmRSS") / 1024
    cost = f"{share:.1%} of a core, {threads} threads, {megabytes:.0f} MB"
    assert not [each.result() for each in waits if each.done()]

    # Withdrawals settle them all in one request, which decisions cannot.
    asked = await asyncio.to_thread(api.items, "escalations")
    withdrawals = [
        Agents(run=each["runId"]).event(
            "escalation.withdrawn", None, each["askedBy"], escalationId=each["escalationId"]
        )
        for each in asked
    ]
    began = time.perf_counter()
    assert (await crowd.post("events", withdrawals))["accepted"] == AGENTS
    stored = time.perf_counter() - began
    told = await asyncio.gather(*waits)
    assert all(each == {} if kind == "hooks" else each["state"] == "withdrawn" for each in told)
    return f"{cost}; all settled in {stored:.1f} s and told in {time.perf_counter() - began:.1f} s"


def measure():
    _, most = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (min(most, 65_536), most))
    for kind in os.environ.get("WAITING_KINDS", " ".join(KINDS)).split():
        with fresh_server() as server:
            value = asyncio.run(asyncio.wait_for(_run(server, kind), 900))
        yield Figure(f"{AGENTS:,} waiting agents: {kind}", "10% of a core", value)
