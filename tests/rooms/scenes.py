"""Scenes built by hand, with no database."""

from hypothesis import strategies as st

from rooms.scene import Agent, Handoff, Scene, Tone


def scene_of(routes, now=None):
    """Each route is (source, target) or (source, target, fields). An agent written "room/name" sits in that room."""
    agents, handoffs = {}, []
    for number, (source, target, *more) in enumerate(routes):
        ends = [agents.setdefault(name, Agent(name, name.split("/")[0])) for name in (source, target)]
        fields = {
            "sent": number,
            "acknowledged": number + 0.2,
            "ended": number + 0.9,
            "tone": Tone.DONE,
            "word": "done",
        }
        fields |= more[0] if more else {}
        handoffs.append(Handoff(f"p{number}", source, target, ends[0].room, ends[1].room, **fields))
    return Scene(handoffs, agents, now=len(routes) if now is None else now)


def problem(tone=Tone.FAILED, word="rejected", **fields):
    return {"tone": tone, "word": word, "note": "No sources attached", "codes": (word,), **fields}


SHAPES = {
    "one room": [("solo/lead", f"solo/worker {n}", {"parent": "root"}) for n in range(3)],
    "30 rooms": [(f"stage {n}", f"stage {n + 1}", problem() if n == 17 else {}) for n in range(29)],
    "200 workers": [
        ("intake", "pool/lead"),
        *[
            ("pool/lead", f"pool/worker {n}", {"parent": "p0"} | (problem() if n in (7, 150) else {}))
            for n in range(200)
        ],
    ],
    "cycles": [
        ("a", "b"),
        ("b", "c"),
        ("c", "a"),
        ("b", "a"),
        ("c", "d"),
        ("d", "a", problem()),
        ("d", "b"),
        ("d", "d"),
    ],
    "hub": [
        route
        for n in range(12)
        for route in (("hub", f"spoke {n}", problem() if n == 8 else {}), (f"spoke {n}", "hub"))
    ],
    "names": [
        ("調査チーム/主任研究員エージェント", "غرفة المراجعة/المدقق"),
        ("غرفة المراجعة/المدقق", "a-very-long-name-" * 11, problem()),
        ("a-very-long-name-" * 11, "<i>Проверка 🚪"),
    ],
}


@st.composite
def routes(draw, most_rooms=14):
    rooms = draw(st.integers(1, most_rooms))
    agent = st.builds("{}/{}".format, st.integers(0, rooms - 1), st.sampled_from(["a", "a", "b", "c", "long" * 9]))
    fields = st.fixed_dictionaries({"tone": st.sampled_from(Tone), "parent": st.sampled_from([None, "p0"])})
    return draw(st.lists(st.tuples(agent, agent, fields), min_size=1, max_size=60))
