"""The bodies of events and records. The row of a large one holds only a key, and its text is in pieces.

A piece counts the rows and lists that name it, and goes with the last of them. So whoever stores or deletes needs the
project's lock, and events and records are deleted only through `delete`.
"""

from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from typing import Any

from more_itertools import map_reduce

from handoffs.models import PieceRow
from handoffs.store import splitting, sql
from handoffs.store.splitting import KEY_LENGTH, SHORTEST_PIECE, Prepared, is_key, keys_in

Rows = list[tuple[Any, ...]]


class MissingPiece(RuntimeError):
    pass


def store(project_id: int, bodies: Iterable[Prepared]) -> None:
    """Store the pieces of these bodies, for rows that are inserted in the same transaction."""
    wanted = [(body.stored, body.pieces) for body in bodies if body.size >= splitting.LARGE]
    uses: Counter[str] = Counter()
    new: dict[str, bytes] = {}
    while wanted:
        unseen = {key: pieces for key, pieces in wanted if key not in uses}
        uses.update(key for key, _ in wanted)
        for (known,) in list(sql.select(PieceRow, "key", project_id, "key", unseen)):
            del unseen[known]
        new.update((key, pieces[key]) for key, pieces in unseen.items())
        wanted = [(each, pieces) for key, pieces in unseen.items() if is_key(key) for each in keys_in(new[key])]
    if uses:
        sql.insert(PieceRow, "key, uses, body", [(project_id, key, uses[key], piece) for key, piece in new.items()])
        _count(project_id, {key: count for key, count in uses.items() if key not in new})


def delete(table: sql.Table, project_id: int, key: str, values: Collection[Any]) -> None:
    """Delete events or records, and the pieces that nothing else uses."""
    starts = sql.select(table, f"substr(body, 1, {KEY_LENGTH})", project_id, key, set(values))
    released = Counter(start for (start,) in starts if is_key(start))
    sql.delete(table, project_id, key, values)
    while released:
        uses = dict(sql.select(PieceRow, "key, uses", project_id, "key", released))
        unused = {each for each, count in uses.items() if count <= released[each]}
        _count(project_id, {each: -released[each] for each in uses.keys() - unused})
        lists = sql.select(PieceRow, "body", project_id, "key", list(filter(is_key, unused)))
        released = Counter(each for (piece,) in lists for each in keys_in(piece))
        sql.delete(PieceRow, project_id, "key", unused)


def with_texts(select: Callable[[], Iterable[tuple[Any, ...]]], length: int | None = None) -> Rows:
    """The rows that `select` gives, which end in their project's id and their body, with each body as its text.

    Given a length, a large body is cut to that many characters, and only those are read.
    """
    rows = list(select())
    while True:
        try:
            return _filled(rows, length)
        except MissingPiece:
            # Readers hold no lock, so a row may have been deleted since it was read.
            earlier, rows = rows, list(select())
            if rows == earlier:
                return _filled(rows, length)


def _filled(rows: Rows, length: int | None) -> Rows:
    roots: defaultdict[int, set[str]] = defaultdict(set)
    for row in rows:
        if is_key(row[-1]):
            roots[row[-2]].add(row[-1])
    if not roots:
        return rows
    texts = {key: text for project_id, keys in roots.items() for key, text in _texts(project_id, keys, length)}
    return [(*row[:-1], texts[row[-1]]) if is_key(row[-1]) else row for row in rows]


def _texts(project_id: int, roots: set[str], length: int | None) -> Iterator[tuple[str, str]]:
    most = None if length is None else length // SHORTEST_PIECE + 1
    parts = {root: [root] for root in roots}
    while lists := {key for keys in parts.values() for key in keys if is_key(key)}:
        listed = {key: keys_in(piece) for key, piece in _load(project_id, lists).items()}
        parts = {root: [each for key in keys for each in listed.get(key, [key])][:most] for root, keys in parts.items()}
    packed = _load(project_id, {key for keys in parts.values() for key in keys})
    texts = dict(zip(packed, splitting.decompress(list(packed.values())), strict=True))
    for root, keys in parts.items():
        yield root, b"".join([texts[key] for key in keys])[:length].decode()


def _load(project_id: int, keys: set[str]) -> dict[str, bytes]:
    pieces = dict(sql.select(PieceRow, "key, body", project_id, "key", keys))
    if missing := keys.difference(pieces):
        raise MissingPiece(f"Piece {min(missing)} of a stored body is not in the database.")
    return pieces


def _count(project_id: int, changes: Mapping[str, int]) -> None:
    for change, keys in map_reduce(changes, changes.__getitem__).items():
        sql.add(PieceRow, "uses", change, project_id, "key", keys)
