"""A random LangGraph graph that keeps its own account of who led to whom."""

import operator
import random
from collections import Counter
from dataclasses import dataclass
from itertools import count
from typing import Annotated, TypedDict

from app_langgraph import chat
from langgraph.graph import END, START, StateGraph
from langgraph.types import Command, Send
from scripted import openai_url_for

NAMES = ["intake", "flights", "hotels", "visas", "budget", "offer", "review", "invoice"]
KINDS = ["plain", "plain", "plain", "router", "path_map", "list", "command", "send", "cycle"]
LAST_STEP_TO_GO_BACK = 6
State = TypedDict("State", {"request": str} | {f"{name}_notes": Annotated[list, operator.add] for name in NAMES})


@dataclass(eq=False)
class Turn:
    node: str
    step: int
    answer: str = ""
    targets: tuple = ()


class RandomGraph:
    def __init__(self, seed):
        self.seed, chance = seed, random.Random(seed)
        self.reads = seed % 4 != 3
        self.turns, self.briefs, self.edges, self.shape, self.joins = {}, {}, [], {}, {}
        numbers = count(1001)
        self.model = chat(openai_url_for(lambda request: f"The finding is filed under number {next(numbers)}."))
        names = chance.sample(NAMES, chance.randint(3, len(NAMES)))
        self.graph = StateGraph(State)
        for name in names:
            self.graph.add_node(name, self.node(name))
        self.graph.add_edge(START, names[0])
        for index, name in enumerate(names[:-1]):
            later, kind = names[index + 1 : index + 4], chance.choice(KINDS)
            targets = sorted({later[0], chance.choice(later)} if chance.random() < 0.8 else later)
            if kind == "cycle":
                targets = [chance.choice(names[: index + 1]), later[0]]
            self.connect(name, kind, targets)
        if len(names) > 4 and chance.random() < 0.5:
            members = chance.sample(names[1:-1], 2)
            self.graph.add_edge(members, names[-1])
            self.joins[names[-1]] = members

    def connect(self, name, kind, targets):
        self.shape[name] = (kind, targets)

        def chosen(config):
            return self.turns[config["metadata"]["langgraph_checkpoint_ns"]]

        def route(state, config):
            return chosen(config).targets[0]

        def send(state, config):
            turn = chosen(config)
            briefs = [f"Part {part} of the work. {turn.answer}" for part in (1, 2)]
            self.briefs |= dict.fromkeys(briefs, turn)
            return [Send(targets[0], {"brief": brief}) for brief in briefs]

        match kind:
            case "plain":
                for target in targets:
                    self.graph.add_edge(name, target)
            case "router" | "cycle":
                self.graph.add_conditional_edges(name, route, [*targets, END])
            case "path_map":
                paths = {f"case_{index}": target for index, target in enumerate(targets)}
                self.graph.add_conditional_edges(
                    name, lambda state, config: f"case_{targets.index(route(state, config))}", paths
                )
            case "list":
                self.graph.add_conditional_edges(name, lambda state, config: list(chosen(config).targets))
            case "send":
                self.graph.add_conditional_edges(name, send, targets[:1])

    def choose(self, name, step):
        kind, targets = self.shape.get(name, ("plain", []))
        chance = random.Random(f"{self.seed} {name} {step}")
        match kind:
            case "plain":
                return targets
            case "list":
                return chance.sample(targets, min(2, len(targets)))
            case "cycle":
                return targets[:1] if step <= LAST_STEP_TO_GO_BACK and chance.random() < 0.6 else targets[1:]
            case "send":
                return []
        return [chance.choice(targets)]

    def sources(self, name, step):
        """The turns of the step before that chose this node, and those of a join that became whole in that step."""
        earlier = [turn for turn in list(self.turns.values()) if turn.step < step]
        found = [turn for turn in earlier if turn.step == step - 1 and name in turn.targets]
        members, waiting = set(self.joins.get(name, ())), []
        for past in range(1, step):
            waiting = [] if {turn.node for turn in waiting} == members else waiting
            waiting += [turn for turn in earlier if turn.step == past and turn.node in members]
        joined = waiting if {turn.node for turn in waiting} == members else []
        return list(dict.fromkeys(found + joined))

    def node(self, name):
        def node(state, config):
            step = config["metadata"]["langgraph_step"]
            sources = [self.briefs[state["brief"]]] if "brief" in state else self.sources(name, step)
            assert bool(sources) == (step > 1), f"Nothing explains why {name} ran in step {step}."
            self.edges.extend([f"{turn.node} -> {name}" for turn in sources] or [f"user -> {name}"])
            read = "\n".join(turn.answer for turn in sources) if self.reads else ""
            answer = self.model.invoke([("system", f"You are the {name} desk."), ("user", read or "Do your part.")])
            turn = Turn(name, step, answer.content, tuple(self.choose(name, step)))
            self.turns[config["metadata"]["langgraph_checkpoint_ns"]] = turn
            update = {f"{name}_notes": [turn.answer]}
            kind, _ = self.shape.get(name, ("plain", []))
            return Command(goto=turn.targets[0], update=update) if kind == "command" else update

        return node


def random_graph(seed):
    app = RandomGraph(seed)
    app.graph.compile().invoke({"request": f"Plan trip number {seed}."}, {"recursion_limit": 40})
    chosen = Counter(f"{turn.node} -> {target}" for turn in app.turns.values() for target in turn.targets)
    assert not chosen - Counter(app.edges), "A node that was chosen did not run."
    return {"packets": sorted(app.edges), "reads": app.reads, "shape": app.shape, "joins": app.joins}
