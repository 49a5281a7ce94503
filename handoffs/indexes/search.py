"""Finding the runs that mention a word, or a part of one, whatever its capitals."""

from collections.abc import Iterable, Iterator
from functools import lru_cache
from itertools import chain
from typing import Any

from django.db.models import Q, QuerySet
from django.db.models.expressions import RawSQL
from more_itertools import constrained_batches

from handoffs.models import PacketRow, PresenceRow, RunRow
from handoffs.protocol.packets import Packet
from handoffs.protocol.runs import Run
from handoffs.queries.text_search import containing, containing_in_json
from handoffs.store import sql, word_index

_PART_CHARACTERS = 4_000
_FEW = 400


def words_of(run: Run, packets: Iterable[Packet], agents: Iterable[str]) -> Iterator[str]:
    """Each word once, in parts of a bounded size. The run's own come last, as they are the likeliest to change."""
    texts = chain.from_iterable((each.source, each.state.target, each.objective) for each in packets)
    distinct = dict.fromkeys(filter(None, chain(texts, agents, run.tags, (run.name, run.id, run.release))))
    words = dict.fromkeys(map(_folded, dict.fromkeys(" ".join(distinct).split())))
    return map(" ".join, constrained_batches(words, _PART_CHARACTERS, strict=False))


def mentioning(project_id: int, word: str, unreviewed: QuerySet[Any, Any]) -> Q:
    """A condition on a project's runs.

    `unreviewed` is a query for the ids of those whose words may be out of date, so their own rows are searched.
    """
    # A list tells the planner how few they are. Its statistics may be from a burst, when all runs were waiting.
    waiting = list(unreviewed[: _FEW + 1])
    stale = unreviewed if len(waiting) > _FEW else waiting
    ours = {"project_id": project_id}
    runs = RunRow.objects.filter(**ours)
    packets, agents = (table.objects.filter(**ours, run_id__in=stale) for table in (PacketRow, PresenceRow))
    others = (
        PacketRow.objects.filter(**ours, packet_id=word)
        .values_list("run_id", flat=True)
        .union(
            packets.filter(containing(word, "source", "target", "objective")).values_list("run_id"),
            agents.filter(containing(word, "agent")).values_list("run_id"),
            runs.filter(containing(word, "name", "run_id", "tags"), run_id__in=stale).values_list("run_id"),
            runs.filter(containing_in_json(word, "state", "release"), run_id__in=stale).values_list("run_id"),
            all=True,
        )
    )
    query, parameters = word_index.containing(project_id, _folded(word))
    indexed = [run_id for (run_id,) in sql.fetch(f"{query} LIMIT %s", *parameters, _FEW + 1)]
    unindexed = list(others[: _FEW + 1])
    if max(len(indexed), len(unindexed)) > _FEW:
        in_index = Q(run_id__in=RawSQL(query, parameters)) & ~Q(run_id__in=stale)
        # With an OR, PostgreSQL may run a large subquery again for each run.
        either = runs.filter(in_index).values_list("run_id").union(others, all=True)
        return Q(run_id__in=either) if unindexed else in_index
    # Given a query, the database would go through all runs, newest first, in the hope of filling a page early.
    found = runs.filter(run_id__in=indexed).exclude(run_id__in=stale).values_list("pk", flat=True)
    return Q(pk__in=[*found, *runs.filter(run_id__in=unindexed).values_list("pk", flat=True)])


def _folded(text: str) -> str:
    """Letter by letter, since `lower` goes by a letter's neighbours and `casefold` makes two letters of some."""
    return text.lower() if text.isascii() else "".join(map(_folded_letter, text))


@lru_cache(4096)
def _folded_letter(letter: str) -> str:
    return next(each for each in (letter.upper().lower(), letter.lower(), letter) if len(each) == 1)
