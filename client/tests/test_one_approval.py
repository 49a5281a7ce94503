"""One approval allows one action, and what the person saw is what runs, in each framework."""

import asyncio
import itertools
import operator
from typing import Annotated, TypedDict

import agents
import pydantic_ai
import pytest
from agents.testing import ScriptedModel, assistant_message, function_call
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.graph import START, StateGraph
from langgraph.types import interrupt
from pydantic import AfterValidator, BaseModel, Field, ValidationError
from pydantic_ai import ApprovalRequired, DeferredToolRequests, ModelResponse, TextPart, ToolCallPart
from pydantic_ai.models.function import FunctionModel

from harness import PATIENCE, meanwhile
from transom_client import EscalationRejected, TimedOut, Transom, langgraph, openai_agents, verify
from transom_client import pydantic_ai as pydantic_approvals


@pytest.fixture
def paid():
    return []


def times_asked(person, run_id):
    return len(person.events(run_id, "escalation.raised"))


def test_a_tool_that_asks_for_itself_has_a_proof_and_one_key(paid, person, unique):
    agents.set_trace_processors([])

    @agents.function_tool
    def refund(amount: int) -> str:
        decision = Transom().run(run_id=unique).agent("clerk").escalate("Refund?", proposal={"amount": amount})
        paid.append(verify(decision.proof, decision.proposal, project="shop"))
        return "Refunded"

    calls = [[function_call("refund", {"amount": 900}, call_id=f"call_{n}")] for n in range(2)]
    clerk = agents.Agent(name="clerk", tools=[refund], model=ScriptedModel([*calls, [assistant_message("Done.")]]))
    running = meanwhile(lambda: asyncio.run(agents.Runner.run(clerk, "Refund")))
    asked = person.answer(unique, "approve")
    running.result(PATIENCE)
    assert paid == [asked["escalationId"]] * 2


class TestOpenAIAgents:
    @pytest.fixture
    def clerk(self, paid):
        """Makes agents whose runs look exactly alike."""
        agents.set_trace_processors([])

        @agents.function_tool(needs_approval=True)
        def refund(amount: int) -> str:
            paid.append(amount)
            return "Refunded"

        def build():
            script = [[function_call("refund", {"amount": 900}, call_id="call_0")], [assistant_message("Done.")]]
            return agents.Agent("clerk", model=ScriptedModel(script), tools=[refund])

        return build

    @staticmethod
    async def stream(agent, given, run_id, saved=None):
        result = agents.Runner.run_streamed(agent, given)
        async for _ in result.stream_events():
            pass
        if result.interruptions:
            if saved is not None:
                saved.append(result.to_state().to_string())
            state = await openai_agents.Approvals().resume(result, run_id=run_id)
            await TestOpenAIAgents.stream(agent, state, run_id)

    @pytest.mark.parametrize("streamed", [False, True])
    def test_runs_that_look_alike_each_ask_in_turn_and_at_once(self, clerk, paid, person, unique, streamed):
        def start():
            if streamed:
                return meanwhile(asyncio.run, self.stream(clerk(), "Refund", unique))
            return meanwhile(openai_agents.Approvals().run_sync, clerk(), "Refund", run_id=unique)

        first = start()
        person.answer(unique, "approve")
        first.result(PATIENCE)
        others = [start() for _ in range(3)]
        for question in person.asked(unique, 3):
            person.decide(question, "reject", note="Once is enough").raise_for_status()
        for each in others:
            each.result(PATIENCE)
        assert paid == [900]

    @pytest.mark.parametrize("streamed", [False, True])
    def test_a_state_that_was_saved_before_a_crash_is_not_asked_twice(self, clerk, paid, person, unique, streamed):
        agent = clerk()
        paused = asyncio.run(agents.Runner.run(agent, [{"role": "user", "content": "Refund"}]))
        saved = paused.to_state().to_string()
        waiting = meanwhile(asyncio.run, openai_agents.Approvals().resume(paused, run_id=unique))
        person.asked(unique)
        with pytest.raises(TimedOut):
            asyncio.run(openai_agents.Approvals(timeout=0.1).resume(paused, run_id=unique))
        person.answer(unique, "approve")
        waiting.result(PATIENCE)

        state = asyncio.run(agents.RunState.from_string(agent, saved))
        if streamed:
            meanwhile(asyncio.run, self.stream(agent, state, unique)).result(PATIENCE)
        else:
            openai_agents.Approvals(timeout=PATIENCE).run_sync(agent, state, run_id=unique)
        assert (paid, times_asked(person, unique)) == ([900], 1)

    def test_the_saved_state_of_a_rejected_twin_does_not_get_the_approval(self, clerk, paid, person, unique):
        saved = []
        for decision in ("approve", "reject"):
            running = meanwhile(asyncio.run, self.stream(clerk(), "Refund", unique, saved))
            person.answer(unique, decision, note="So be it")
            running.result(PATIENCE)

        agent = clerk()
        state = asyncio.run(agents.RunState.from_string(agent, saved[1]))
        result = openai_agents.Approvals(expires_in_ms=1).run_sync(agent, state, run_id=unique)
        assert (paid, result.final_output) == ([900], "Done.")

    def test_two_agents_used_as_tools_each_ask(self, clerk, paid, person, unique):
        calls = [function_call(name, {"input": "Refund"}, call_id=name) for name in "ab"]
        tools = [clerk().as_tool(name, "Refunds") for name in "ab"]
        lead = agents.Agent("lead", model=ScriptedModel([calls, [assistant_message("Told.")]]), tools=tools)
        running = meanwhile(openai_agents.Approvals().run_sync, lead, "Refund", run_id=unique)
        first, second = person.asked(unique, 2)
        person.decide(first, "approve").raise_for_status()
        person.decide(second, "reject", note="Once").raise_for_status()
        running.result(PATIENCE)
        assert paid == [900]


def at_most_1000(amount):
    if amount > 1000:
        raise ValueError("too much")
    return amount


class Order(BaseModel):
    amount: Annotated[int, AfterValidator(at_most_1000)]
    account: str = "house"


class TestPydanticAI:
    @staticmethod
    def agent(tool, arguments, waits=True, **options):
        def model(messages, info):
            return ModelResponse([ToolCallPart("pay", arguments, "call_0")] if len(messages) == 1 else [TextPart("Ok")])

        capabilities = [pydantic_approvals.Approvals().capability()] if waits else []
        agent = pydantic_ai.Agent(
            FunctionModel(model), capabilities=capabilities, output_type=[str, DeferredToolRequests]
        )
        register = agent.tool if "ctx" in tool.__annotations__ else agent.tool_plain
        register(name="pay", **options or {"requires_approval": True})(tool)
        return agent

    @staticmethod
    def start(agent, conversation):
        def run():
            result = agent.run_sync("Pay", conversation_id=conversation)
            if isinstance(result.output, DeferredToolRequests):
                decided = pydantic_approvals.Approvals().resume(result)
                return agent.run_sync(message_history=result.all_messages(), deferred_tool_results=decided)
            return result

        return meanwhile(run)

    @pytest.mark.parametrize("waits", [True, False])
    def test_each_run_asks_about_the_arguments_that_the_tool_gets(self, paid, person, unique, waits):
        def pay(amount: int, account: str = "house"):
            paid.append((amount, account))

        agent = self.agent(pay, {"amount": "900"}, waits)
        for decision in ("approve", "reject"):
            running = self.start(agent, unique)
            assert person.answer(unique, decision, note="So")["proposal"] == {"amount": 900, "account": "house"}
            running.result(PATIENCE)
        assert paid == [(900, "house")]

    @pytest.mark.parametrize("waits", [True, False])
    def test_a_model_is_shown_and_edited_by_its_fields(self, paid, person, unique, waits):
        def pay(order: Order):
            paid.append(order)

        running = self.start(self.agent(pay, {"amount": "900"}, waits), unique)
        asked = person.answer(unique, "edit", proposal={"amount": 900, "account": "DE02"})
        running.result(PATIENCE)
        assert (asked["proposal"], paid) == ({"amount": 900, "account": "house"}, [Order(amount=900, account="DE02")])

    @pytest.mark.parametrize("waits", [True, False])
    def test_the_tool_gets_the_proof_of_its_arguments(self, paid, person, unique, waits):
        def pay(ctx: pydantic_ai.RunContext, amount: int, account: str = "house"):
            proposal = {"amount": amount, "account": account}
            paid.append(verify(ctx.tool_call_metadata["proof"], proposal, project="shop"))

        running = self.start(self.agent(pay, {"amount": "900"}, waits), unique)
        asked = person.answer(unique, "edit", proposal={"amount": 90, "account": "house"})
        running.result(PATIENCE)
        assert paid == [asked["escalationId"]]

    def test_the_reason_is_shown_and_the_other_metadata_is_not(self, person, unique):
        def check(ctx, amount):
            if not ctx.tool_call_approved:
                raise ApprovalRequired(metadata={"reason": "Over the limit of 500", "session": "s3cret"})

        def pay(amount: int): ...

        running = self.start(self.agent(pay, {"amount": 900}, args_validator=check), unique)
        assert person.answer(unique, "approve")["question"] == "Run pay?\n\nOver the limit of 500"
        running.result(PATIENCE)

    def test_a_default_that_changes_keeps_the_value_that_was_shown(self, paid, person, unique):
        counter = itertools.count()

        class Transfer(BaseModel):
            cents: Annotated[int, AfterValidator(lambda euros: euros * 100)]
            number: int = Field(default_factory=lambda: next(counter))

        def pay(transfer: Transfer):
            paid.append(transfer.model_dump())

        running = self.start(self.agent(pay, {"cents": 9}), unique)
        asked = person.answer(unique, "approve")
        running.result(PATIENCE)
        assert paid == [asked["proposal"]] == [{"cents": 900, "number": 0}]

    def test_arguments_that_cannot_be_kept_as_shown_do_not_run(self, paid, person, unique):
        counter = itertools.count(1)

        def pay(amount: Annotated[int, AfterValidator(lambda amount: amount + next(counter) * 1000)]):
            paid.append(amount)

        running = self.start(self.agent(pay, {"amount": 9}), unique)
        person.answer(unique, "approve")
        assert "Not run" in str(running.result(PATIENCE).all_messages()) and paid == []

    def test_an_edit_that_validation_refuses_or_changes_is_asked_about_again(self, paid, person, unique):
        def pay(cents: Annotated[int, AfterValidator(at_most_1000), AfterValidator(lambda euros: euros * 100)]):
            paid.append(cents)

        running = self.start(self.agent(pay, {"cents": 9}), unique)
        person.answer(unique, "edit", proposal={"cents": 5000})
        assert "too much" in person.answer(unique, "edit", proposal={"cents": 500})["question"]
        assert person.answer(unique, "approve")["proposal"] == {"cents": 50_000}
        running.result(PATIENCE)
        assert paid == [50_000]


class State(TypedDict):
    amount: int
    replies: Annotated[list, operator.add]


def chain(saved=True, breakpoints=None, **nodes):
    builder = StateGraph(State).add_sequence(list(nodes.items())).add_edge(START, next(iter(nodes)))
    return builder.compile(InMemorySaver() if saved else None, **breakpoints or {})


class TestLangGraph:
    @pytest.fixture
    def config(self, unique):
        return {"configurable": {"thread_id": unique}}

    @pytest.fixture(params=["invoke", "ainvoke"])
    def start(self, request, config):
        def start(graph, given, **options):
            if request.param == "invoke":
                return meanwhile(langgraph.Approvals().invoke, graph, given, config, **options)
            return meanwhile(asyncio.run, langgraph.Approvals().ainvoke(graph, given, config, **options))

        return start

    @pytest.fixture
    def form(self):
        return chain(clerk=lambda state: {"replies": [interrupt("How much?", response_schema=Order).amount]})

    def test_an_answer_that_a_validator_refuses_is_asked_for_again(self, form, start, person, unique):
        running = start(form, {"amount": 0})
        asked = [person.answer(unique, "edit", proposal={"response": {"amount": n}}) for n in (5000, 5000, 5000, 90)]
        assert running.result(PATIENCE)["replies"] == [90]
        assert asked[-1]["question"] == "How much?\n\nAn earlier answer was not valid. amount: Value error, too much"

    def test_that_holds_for_a_token_whose_reads_collect_nothing(self, form, server, config, person, unique):
        approvals = langgraph.Approvals(Transom(token=server.token("admin")))
        running = meanwhile(approvals.invoke, form, {"amount": 0}, config)
        for amount in (5000, 5000, 90):
            person.answer(unique, "edit", proposal={"response": {"amount": amount}})
        assert running.result(PATIENCE)["replies"] == [90]

    def test_that_holds_when_streaming_and_after_a_restart(self, form, config, person, unique):
        form.invoke({"amount": 0}, config)
        for _ in range(2):
            resuming = meanwhile(langgraph.Approvals().resume, form, config)
            person.answer(unique, "edit", proposal={"response": {"amount": 5000}})
            with pytest.raises(ValidationError):
                form.invoke(resuming.result(PATIENCE), config)
        running = meanwhile(langgraph.Approvals().invoke, form, None, config)
        person.answer(unique, "edit", proposal={"response": {"amount": 90}})
        assert (running.result(PATIENCE)["replies"], times_asked(person, unique)) == ([90], 3)

    @pytest.mark.parametrize("place", ["before", "after", "every node", "option", "subgraph", "after in a subgraph"])
    def test_a_breakpoint_asks_and_a_restart_does_not_pass_it(self, start, paid, person, unique, place):
        before, after = {"interrupt_before": ["pay"]}, {"interrupt_after": ["plan"]}
        stated = {"option": {}, "every node": {"interrupt_after": "*"}}.get(
            place, after if "after" in place else before
        )
        nodes = {"plan": lambda state: {"amount": 900}, "pay": lambda state: paid.append(state["amount"])}
        graph = chain(team=chain(False, stated, **nodes)) if "subgraph" in place else chain(True, stated, **nodes)
        options = before if place == "option" else {}

        running = start(graph, {"amount": 0}, **options)
        asked = person.answer(unique, "reject", note="No")
        assert (asked["question"], asked["proposal"]["amount"]) == ("Run pay?", 900)
        assert isinstance(running.exception(PATIENCE), EscalationRejected)
        assert isinstance(start(graph, None, **options).exception(PATIENCE), EscalationRejected) and paid == []

        running = start(graph, {"amount": 0}, **options)
        person.answer(unique, "approve")
        running.result(PATIENCE)
        assert (paid, times_asked(person, unique)) == ([900], 2)

    @pytest.mark.parametrize("nested", [False, True])
    def test_an_approval_is_not_taken_for_the_next_one_after_a_failure(self, config, person, unique, nested):
        failures = [RuntimeError("The bank is away")]

        def pay(state):
            small = interrupt("Pay 9?")
            if failures:
                raise failures.pop()
            return {"replies": [small, interrupt("Pay 90,000?")]}

        graph = chain(team=chain(False, pay=pay)) if nested else chain(pay=pay)
        running = meanwhile(langgraph.Approvals().invoke, graph, {"amount": 0}, config)
        person.answer(unique, "approve")
        assert isinstance(running.exception(PATIENCE), RuntimeError)

        result = graph.invoke(langgraph.Approvals(timeout=PATIENCE).resume(graph, config), config)
        assert [each.value for each in result["__interrupt__"]] == ["Pay 90,000?"]
