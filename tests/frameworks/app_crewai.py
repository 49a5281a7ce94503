"""A travel agency on CrewAI: crews in order and in parallel, coworkers, a manager, and flows."""

import threading

from crewai import LLM, Agent, Crew, Process, Task
from crewai.flow.flow import Flow, and_, listen, router, start
from crewai.tools import tool
from openinference.instrumentation.crewai import CrewAIInstrumentor
from openinference.instrumentation.openai import OpenAIInstrumentor
from scripted import MODEL, openai_url

REQUIREMENTS = "requirements-openai2.txt"
VARIABLES = {
    "CREWAI_DISABLE_TELEMETRY": "true",
    "CREWAI_DISABLE_VERSION_CHECK": "true",
    "CREWAI_TRACING_ENABLED": "false",
    # Without this, a first run asks on standard input whether to show its trace.
    "CREWAI_TESTING": "true",
    "ANONYMIZED_TELEMETRY": "false",
}


def instrument(setting):
    CrewAIInstrumentor().instrument()
    OpenAIInstrumentor().instrument()


def model(*script):
    return LLM(model=MODEL, api_key="none", base_url=openai_url(*script))


def agent(role, *script, retries=0, **options):
    goal = f"Be a good {role}"
    return Agent(
        role=role, goal=goal, backstory="Well travelled.", llm=model(*script), max_retry_limit=retries, **options
    )


def task(description, agent=None, **options):
    return Task(description=description, expected_output="One line", agent=agent, **options)


def crew(*tasks, **options):
    return Crew(agents=list(dict.fromkeys(each.agent for each in tasks)), tasks=list(tasks), **options)


def delegate(coworker, work):
    return [("delegate_work_to_coworker", {"coworker": coworker, "task": work, "context": "Three days in Porto"})]


def ask(coworker, question):
    return [
        ("ask_question_to_coworker", {"coworker": coworker, "question": question, "context": "Three days in Porto"})
    ]


def tasks_out_of_order():
    """The list of agents says nothing of the order. The scout has two tasks in a row, and the planner comes back."""
    planner = agent("planner", "Three days in Porto.", "The plan is final.")
    scout = agent("scout", "The 08:10 train.", "Casa Azul.")
    booker = agent("booker", "Both are booked.")
    tasks = [
        task("Outline a trip to {city}.", planner),
        task("Find a train.", scout),
        task("Find a hotel.", scout),
        task("Book them.", booker),
        task("Finish the plan.", planner),
    ]
    Crew(agents=[booker, scout, agent("idler"), planner], tasks=tasks).kickoff(inputs={"city": "Porto"})


def explicit_context():
    outline = task("Outline the trip.", agent("planner", "Three days in Porto."), name="outline")
    price = task("Price the trip.", agent("accountant", "420 euros."), name="price")
    pack = task("Write a packing list.", agent("packer", "A raincoat."), context=[outline])
    letter = task("Write to the customer.", agent("writer", "Dear traveller."), context=[price, pack])
    crew(outline, price, pack, letter, name="trip").kickoff()


def async_tasks_join():
    outline = task("Outline the trip.", agent("planner", "Three days in Porto."))
    train = task("Find a train.", agent("train scout", "The 08:10 train."), async_execution=True)
    hotel = task("Find a hotel.", agent("hotel scout", "Casa Azul."), async_execution=True)
    crew(outline, train, hotel, task("Book them.", agent("booker", "Booked."), context=[train, hotel])).kickoff()


def async_tasks_first():
    train = task("Find a train.", agent("train scout", "The 08:10 train."), async_execution=True)
    hotel = task("Find a hotel.", agent("hotel scout", "Casa Azul."), async_execution=True)
    crew(train, hotel, task("Book them.", agent("booker", "Booked."), context=[train, hotel])).kickoff()


def coworkers():
    """CrewAI finds a coworker whatever the case of the name."""
    script = ask("local guide", "Is May rainy?"), delegate("Booker", "Hold a room."), "Go in May."
    planner = agent("Planner", *script, allow_delegation=True)
    guide, booker = agent("Local Guide", "Seldom."), agent("Booker", "A room is held.", "Booked.")
    tasks = [task("Choose the month.", planner), task("Book the trip.", booker)]
    Crew(agents=[planner, guide, booker], tasks=tasks).kickoff()


def default_manager():
    script = delegate("scout", "Find a hotel."), "Casa Azul.", delegate("booker", "Book Casa Azul.")
    manager = model(*script, ask("scout", "Is breakfast included?"), "Booked, with breakfast.")
    agents = [agent("scout", "Casa Azul.", "It is."), agent("booker", "Booked.")]
    tasks = [task("Choose a hotel."), task("Book the hotel.")]
    Crew(agents=agents, tasks=tasks, process=Process.hierarchical, manager_llm=manager).kickoff()


def coworker_fails():
    script = delegate("booker", "Book Casa Azul."), "The hotel could not be booked."
    manager = agent("manager", *script, allow_delegation=True)
    booker = agent("booker", 400)
    tasks = [task("Book the hotel.")]
    Crew(agents=[booker], tasks=tasks, process=Process.hierarchical, manager_agent=manager).kickoff()


def mended_failures():
    """The scout survives a tool's error, the writer a guardrail, and the booker a failed model call."""

    @tool("timetable")
    def timetable(station: str) -> str:
        """Give the next train to a station."""
        if station != "Porto":
            raise LookupError(f"No station is called {station}.")
        return "08:10"

    def has_price(output):
        return (True, output.raw) if "euros" in output.raw else (False, "Name the price.")

    script = [("timetable", {"station": "Oporto"})], [("timetable", {"station": "Porto"})], "The 08:10 train."
    crew(
        task("Find a train.", agent("scout", *script, tools=[timetable])),
        task("Write the offer.", agent("writer", "A fine trip.", "A fine trip for 420 euros."), guardrail=has_price),
        task("Book it.", agent("booker", 400, "Booked.", retries=1)),
    ).kickoff()


def guardrail_gives_up():
    writer = agent("writer", "A fine trip.", "A very fine trip.")
    crew(
        task("Find a train.", agent("scout", "The 08:10 train.")),
        task("Write the offer.", writer, guardrail=lambda output: (False, "Name the price."), guardrail_max_retries=1),
        task("Book it.", agent("booker")),
    ).kickoff()


def flow_with_router():
    class Trip(Flow):
        @start()
        def plan(self):
            outline = task("Outline the trip.", agent("planner", "Three days in Porto."))
            self.state["price"] = crew(outline, task("Price it.", agent("accountant", "420"))).kickoff().raw

        @router(plan)
        def check_budget(self):
            return "affordable" if int(self.state["price"]) < 500 else "dear"

        @listen("affordable")
        def book(self):
            return crew(task("Book the trip.", agent("booker", "Booked."))).kickoff().raw

        @listen("dear")
        def decline(self):
            return "Too dear."

        @listen(book)
        def confirm(self, booking):
            return agent("writer", "Dear traveller.").kickoff(f"Tell the customer: {booking}").raw

    Trip().kickoff()


def flow_with_branches():
    """No span says what a method listens to, so the branches are made to end in the same order every time."""
    train_found = threading.Event()

    class Trip(Flow):
        @start()
        def choose_city(self):
            return "Porto"

        @listen(choose_city)
        def find_train(self, city):
            train = model("The 08:10 train.").call(f"Find a train to {city}.")
            train_found.set()
            return train

        @listen(choose_city)
        def find_hotel(self, city):
            train_found.wait(60)
            return model("Casa Azul.").call(f"Find a hotel in {city}.")

        @listen(find_hotel)
        def hold_room(self, hotel):
            return f"Room 4 at {hotel}"

        @listen(and_(find_train, hold_room))
        def summarise(self):
            return "All is ready."

    Trip().kickoff()
