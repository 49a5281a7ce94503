"""An insurer on Microsoft Agent Framework: workflows, the orchestration builders, and an agent as a tool."""

from typing import Never

from agent_framework import (
    Agent,
    AgentExecutorResponse,
    Case,
    Default,
    WorkflowBuilder,
    WorkflowContext,
    WorkflowExecutor,
    executor,
)
from agent_framework.observability import enable_instrumentation
from agent_framework.openai import OpenAIChatCompletionClient
from agent_framework.orchestrations import (
    ConcurrentBuilder,
    GroupChatBuilder,
    HandoffAgentUserRequest,
    HandoffBuilder,
    SequentialBuilder,
)
from scripted import MODEL, openai_url

REQUIREMENTS = "requirements-openai2.txt"
VARIABLES = {"AGENT_FRAMEWORK_USER_AGENT_DISABLED": "true"}
SETTINGS = {"": {}, "content": {}}


def instrument(setting):
    enable_instrumentation(enable_sensitive_data=setting == "content")


def agent(name, *script, **options):
    client = OpenAIChatCompletionClient(model=MODEL, api_key="none", base_url=openai_url(*script))
    return Agent(client=client, name=name, instructions=f"You are the {name}.", **options)


def says(word):
    return lambda reply: word in reply.agent_response.text


@executor(id="intake")
async def intake(claim: str, ctx: WorkflowContext[str]) -> None:
    await ctx.send_message(f"Claim 7: {claim}")


@executor(id="pay")
async def pay(reply: AgentExecutorResponse, ctx: WorkflowContext[Never, str]) -> None:
    await ctx.yield_output(f"Paid: {reply.agent_response.text}")


async def fan_out_and_in():
    @executor(id="decide")
    async def decide(replies: list[AgentExecutorResponse], ctx: WorkflowContext[Never, str]) -> None:
        await ctx.yield_output(" ".join(reply.agent_response.text for reply in replies))

    lawyer, assessor, pricer = agent("lawyer", "Covered."), agent("assessor", "One pane."), agent("pricer", "200.")
    builder = WorkflowBuilder(start_executor=intake).add_fan_out_edges(intake, [lawyer, assessor])
    await builder.add_edge(assessor, pricer).add_fan_in_edges([lawyer, pricer], decide).build().run("A broken window.")


async def switch_case():
    sorter, home = agent("sorter", "This is a home claim."), agent("home", "200.")
    cases = [Case(says("motor"), agent("motor")), Case(says("home"), home), Default(agent("clerk"))]
    builder = WorkflowBuilder(start_executor=sorter).add_switch_case_edge_group(sorter, cases)
    await builder.add_edge(home, pay).build().run("A broken window.")


def review_loop(assessor, auditor, **options):
    builder = WorkflowBuilder(start_executor=assessor, **options).add_edge(assessor, auditor)
    return builder.add_edge(auditor, assessor, says("Too much")).add_edge(auditor, pay, says("Agreed")).build()


async def loop():
    auditor = agent("auditor", "Too much.", "Too much still.", "Agreed.")
    await review_loop(agent("assessor", "900.", "500.", "200."), auditor).run("A broken window.")


async def loop_at_max_iterations():
    assessor, auditor = agent("assessor", *["900."] * 3), agent("auditor", *["Too much."] * 3)
    await review_loop(assessor, auditor, max_iterations=6).run("A broken window.")


async def function_fails():
    @executor(id="look_up_policy")
    async def look_up_policy(claim: str, ctx: WorkflowContext[str]) -> None:
        raise KeyError("policy_number")

    chain = [intake, look_up_policy, agent("assessor")]
    await WorkflowBuilder(start_executor=intake).add_chain(chain).build().run("A broken window.")


async def sub_workflow():
    @executor(id="report")
    async def report(reply: AgentExecutorResponse, ctx: WorkflowContext[Never, str]) -> None:
        await ctx.yield_output(reply.agent_response.text)

    assessor = agent("assessor", "One pane, 200.")
    inner = WorkflowBuilder(start_executor=assessor, output_from=[report]).add_edge(assessor, report).build()
    chain = [intake, WorkflowExecutor(inner, id="assessment"), agent("writer", "We will pay 200.")]
    await WorkflowBuilder(start_executor=intake).add_chain(chain).build().run("A broken window.")


async def sequential():
    agents = [agent("assessor", "One pane."), agent("pricer", "200."), agent("writer", "We will pay 200.")]
    async for _ in SequentialBuilder(participants=agents).build().run("A broken window.", stream=True):
        pass


async def concurrent():
    agents = [agent("lawyer", "Covered."), agent("assessor", "One pane."), agent("detective", "No fraud.")]
    await ConcurrentBuilder(participants=agents).build().run("A broken window.")


async def group_chat():
    def in_turn(state):
        return ["assessor", "auditor"][state.current_round % 2]

    agents = [agent("assessor", "900.", "200."), agent("auditor", "Too much."), agent("lawyer")]
    await GroupChatBuilder(participants=agents, selection_func=in_turn, max_rounds=3).build().run("A broken window.")


async def handoff_and_second_turn():
    def member(name, *script):
        return agent(name, *script, require_per_service_call_history_persistence=True)

    desk = member("desk", [("handoff_to_claims", {})], [("handoff_to_billing", {})])
    claims = member("claims", "We will pay 200.", [("handoff_to_desk", {})])
    team = HandoffBuilder(participants=[desk, claims, member("billing", "It is due in May.")])
    workflow = team.with_start_agent(desk).build()
    [question] = (await workflow.run("A broken window.")).get_request_info_events()
    await workflow.run(responses={question.request_id: HandoffAgentUserRequest.create_response("When do I pay?")})


async def agents_as_tools():
    def find_policy(number: int) -> str:
        raise LookupError(f"There is no policy {number}.")

    lawyer = agent("lawyer", [("find_policy", {"number": 9})], "Covered, I expect.", tools=[find_policy])
    tools = [lawyer.as_tool(), agent("assessor", "200.").as_tool(name="estimate")]
    calls = [("lawyer", {"task": "Is glass covered?"}), ("estimate", {"task": "Price one pane."})]
    await agent("desk", calls, "We will pay 200.", tools=tools).run("A broken window.")
