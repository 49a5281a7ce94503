"""The same interface for asyncio, without blocking its loop."""

import asyncio
import inspect

import pytest

import transom_client
from harness import PATIENCE
from transom_client import AsyncTransom, OwnedByAnother


@pytest.mark.parametrize("name", ["Transom", "Run", "Agent", "Packet", "Work"])
def test_both_clients_have_the_same_methods_and_parameters(name):
    def methods(kind):
        members = inspect.getmembers(kind, inspect.isfunction)
        return {name: list(inspect.signature(method).parameters.values()) for name, method in members if name[0] != "_"}

    assert methods(getattr(transom_client, name)) == methods(getattr(transom_client, f"Async{name}")) != {}


def test_many_workers_wait_for_people_on_one_loop(person):
    transom = AsyncTransom(server_timeout=PATIENCE)

    async def refund(packet):
        async with transom.accept(packet.id) as work:
            decision = await work.escalate("Refund?", proposal=work.payload)
            assert await work.complete(decision.proposal)

    async def main():
        async with transom.run("Many") as run:
            packets = [run.agent("lead").hand_off("clerk", f"Refund {n}", payload=n) for n in range(1, 21)]
            workers = asyncio.gather(*map(refund, packets))
            for question in await asyncio.to_thread(person.asked, run.id, 20):
                person.decide(question, "edit", proposal=question["proposal"] * 10).raise_for_status()
            await workers
            return [(await packet.wait(PATIENCE)).output for packet in packets]

    assert asyncio.run(main()) == list(range(10, 210, 10))


def test_a_cancelled_task_fails_its_packet_and_withdraws_its_question(person):
    async def refund(clerk, packet):
        async with clerk.accept(packet) as work:
            await work.escalate("Refund?")

    async def main():
        run = AsyncTransom().run("Cancelled")
        packet = run.agent("lead").hand_off("clerk", "Refund")
        task = asyncio.create_task(refund(run.agent("clerk"), packet))
        await asyncio.to_thread(person.asked, run.id)
        task.cancel()
        return run.id, await packet.wait(PATIENCE)

    run_id, outcome = asyncio.run(main())

    assert (outcome.result["errorCode"], person.inbox(run_id)) == ("CancelledError", [])


def test_one_client_serves_one_loop_after_another():
    transom = AsyncTransom()
    packet = transom.run("Loops").agent("lead").hand_off("clerk", "Refund")

    async def accept():
        return await transom.accept(packet.id)

    work = asyncio.run(accept())
    with pytest.raises(OwnedByAnother):
        asyncio.run(accept())
    assert asyncio.run(work.complete("r1")).ok
    assert asyncio.run(transom.flush())
