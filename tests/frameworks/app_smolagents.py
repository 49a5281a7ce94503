"""An observatory on smolagents: managers that write code or call tools, and the agents that they manage."""

from openinference.instrumentation.smolagents import SmolagentsInstrumentor
from scripted import MODEL, openai_url
from smolagents import CodeAgent, OpenAIServerModel, ToolCallingAgent, tool

REQUIREMENTS = "requirements-openai2.txt"
VARIABLES = {"HF_HUB_DISABLE_TELEMETRY": "1", "HF_HUB_OFFLINE": "1"}


def instrument(setting):
    SmolagentsInstrumentor().instrument()


def agent(name, *script, kind=ToolCallingAgent, tools=(), **options):
    model = OpenAIServerModel(MODEL, api_base=openai_url(*script), api_key="none")
    return kind(list(tools), model, name=name, description=name and f"The {name}", verbosity_level=-1, **options)


def answer(text):
    return [("final_answer", {"answer": text})]


def code(source):
    return f"Thought: This will do.\n<code>\n{source}\n</code>"


@tool
def catalogue(star: str) -> str:
    """Give a star's magnitude.

    Args:
        star: The name of the star.
    """
    return {"Vega": "0.03"}[star]


def code_manager():
    """One step calls two agents, and the next calls one of them again."""
    observer = agent("observer", answer("Vega is up."), answer("Deneb is up."))
    analyst = agent("analyst", code('final_answer(catalogue(star="Vega"))'), kind=CodeAgent, tools=[catalogue])
    first = code('seen = observer(task="Look east.")\nprint(analyst(task="How bright? " + seen))')
    second = code('final_answer(observer(task="Look north."))')
    agent("director", first, second, kind=CodeAgent, managed_agents=[observer, analyst]).run("What is up tonight?")


def nested_managers():
    technician = agent("technician", answer("The dome is open."))
    script = [("technician", {"task": "Open the dome."})], answer("Vega is up.")
    observer = agent("observer", *script, managed_agents=[technician])
    agent("director", [("observer", {"task": "Look east."})], answer("Vega."), managed_agents=[observer]).run(
        "Observe."
    )


def parallel_calls():
    team = [agent("observer", answer("Vega is up.")), agent("forecaster", answer("Clear until two."))]
    calls = [("observer", {"task": "Look east."}), ("forecaster", {"task": "Will it stay clear?"})]
    agent("director", calls, answer("Observe Vega."), managed_agents=team).run("Plan the night.")


def step_errors_survived():
    script = [("catalogue", {"star": "Wega"})], [("catalogue", {"star": "Vega"})], answer("0.03")
    analyst = agent("analyst", *script, tools=[catalogue])
    steps = code("print(1 / 0)"), code('final_answer(analyst(task="How bright is Vega?"))')
    agent("director", *steps, kind=CodeAgent, managed_agents=[analyst]).run("How bright is Vega?")


def max_steps():
    """Out of steps, an agent asks its model once more, and returns that as its answer."""
    analyst = agent(
        "analyst", *[[("catalogue", {"star": "Vega"})]] * 2, "I cannot say.", tools=[catalogue], max_steps=2
    )
    script = [("analyst", {"task": "How bright is Vega?"})], answer("Nobody knows.")
    agent("director", *script, managed_agents=[analyst]).run("How bright is Vega?")


def managed_agent_fails():
    observer = agent("observer", 400)
    steps = code('print(observer(task="Look east."))'), code('final_answer("Nothing was seen.")')
    agent("director", *steps, kind=CodeAgent, managed_agents=[observer]).run("What is up tonight?")


def second_request():
    """The director keeps its memory, and so its count of tokens."""
    observer = agent("observer", answer("Vega is up."))
    director = agent(
        "director",
        answer("Good evening."),
        [("observer", {"task": "Look east."})],
        answer("Vega."),
        managed_agents=[observer],
    )
    director.run("Good evening.")
    director.run("What is up?", reset=False)


def unnamed_manager():
    """It also plans, which is a model call outside any step."""
    script = "1. Ask the observer.", code('final_answer(observer(task="Look east."))')
    team = [agent("observer", answer("Vega is up."))]
    agent(None, *script, kind=CodeAgent, managed_agents=team, planning_interval=5).run("What is up tonight?")
