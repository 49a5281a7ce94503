"""A team that has no span of its own, and whose turns may each be a trace. Every request starts it afresh."""

from collections.abc import Callable

from handoffs.formats.otlp.inference.earlier import Earlier, Request, offered, recall_offer
from handoffs.formats.otlp.inference.turns import Offer, Turn, packet_id
from handoffs.formats.otlp.span_facts import USER, Kind, SpanFacts

FindSources = Callable[[list[Turn], list[Offer]], None]


class Team:
    def __init__(self, earlier: Earlier, turns: list[Turn]) -> None:
        """`turns` are its last ones in earlier traces."""
        self.turns = list(turns)
        """Those since the last request."""
        self._request = earlier.request
        self._offers = [recall_offer(earlier.request.offer, None)] if earlier.request.offer else []
        self.request_of: dict[Turn, Request] = {}
        self.answers: dict[Offer, SpanFacts] = {}
        """The transfers to the user, each with the request that answered it."""

    def add(self, trace_id: str, turns: list[Turn], requests: list[SpanFacts], find_sources: FindSources) -> None:
        group = SpanFacts("team", 0, 0, "", kind=Kind.GROUP, in_order=True)
        items: list[Turn | SpanFacts] = [*turns, *requests]
        for turn in [*self.turns, *turns]:
            turn.groups = [group]
        for item in sorted(items, key=lambda each: each.start):
            if isinstance(item, Turn):
                self.turns.append(item)
                self.request_of[item] = self._request
                continue
            find_sources(self.turns, self._offers)
            asked = [each for turn in self.turns for each in turn.offers if each.transfer.target == USER]
            self.answers |= dict.fromkeys(asked, item)
            self.turns, self._request = [], Request(item.request, item.input, [each.id for each in asked])
            id = packet_id(trace_id, item.id)
            self._offers = [Offer(id, None, each, item.start, item.record) for each in item.transfers]
        find_sources(self.turns, self._offers)

    @property
    def request(self) -> Request:
        """The last one, for the next trace."""
        offer = next((offered(each) for each in self._offers if not each.taken), None)
        return Request(self._request.text, self._request.payload, self._request.answers, offer)
