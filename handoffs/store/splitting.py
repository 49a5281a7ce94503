"""Cutting a large text into compressed pieces, so that what it shares with other texts can be stored once.

The cuts depend on the content and not on the position, so a history that is sent again with one more turn gives the
same pieces, but for the last. The keys of the pieces are gathered into lists in the same way, and those into lists,
up to a single root. So a text that is mostly known adds a few rows, however long it is.

The sizes here can change freely, since reading does not depend on them. The form of a key and of a list cannot.
"""

from collections.abc import Iterable
from hashlib import sha256

from more_itertools import split_after
from msgspec import Struct
from pyfastcdc import FastCDC
from zstandard import ZstdCompressor, ZstdDecompressor

LARGE = 8_192
"""A shorter text is stored as it is."""
SHORTEST_PIECE = 1_024
"""Only the last piece of a text can be shorter."""
TEXT, LIST = "@t", "@l"
"""How a key starts. No JSON text starts like that."""
KEY_LENGTH = 42

_USUAL_PIECE, _MOST_PIECES = 2_048, 256
_LONGEST_ROOT = 16


class Prepared(Struct, frozen=True):
    """A body as it will be stored."""

    source: object
    """What it was made from. Redaction may replace that afterwards, and then this is not to be used."""
    size: int
    stored: str
    """The text itself, or the key of its root."""
    pieces: dict[str, bytes]
    """By key. Bodies that were prepared together share it."""


def prepare(bodies: Iterable[tuple[object, str]]) -> list[Prepared]:
    """Takes each body's source and text. It needs no database, and compresses a piece that repeats only once."""
    pieces: dict[str, bytes] = {}
    return [
        Prepared(source, len(text), text if len(text) < LARGE else _split(text.encode(), pieces), pieces)
        for source, text in bodies
    ]


def is_key(stored: str) -> bool:
    return stored.startswith(LIST)


def keys_in(piece: bytes) -> list[str]:
    """Of a piece that is a list."""
    return piece.decode().split()


def decompress(pieces: list[bytes]) -> list[bytes]:
    if not pieces:
        return []
    # One call lets go of the GIL once, and a busy server takes milliseconds to give it back.
    texts = ZstdDecompressor().multi_decompress_to_buffer([*pieces])
    return [texts[index].tobytes() for index in range(len(pieces))]


def _split(text: bytes, pieces: dict[str, bytes]) -> str:
    size = _USUAL_PIECE
    while len(text) > size * _MOST_PIECES and size < 2**19:
        size *= 4
    cuts = FastCDC(size, min_size=SHORTEST_PIECE * size // _USUAL_PIECE).cut_buf(text)
    parts = [(_key(TEXT, cut.data), cut.data) for cut in cuts]
    if new := {key: bytes(part) for key, part in parts if key not in pieces}:
        packed = ZstdCompressor(level=1).multi_compress_to_buffer([*new.values()])
        pieces.update((key, packed[index].tobytes()) for index, key in enumerate(new))
    keys = [key for key, _ in parts]
    while len(keys) > _LONGEST_ROOT:
        keys = [_list(group, pieces) for group in _groups(keys)]
    return _list(keys, pieces)


def _groups(keys: list[str]) -> list[list[str]]:
    """One key in eight ends a group. Each but the last has at least two, so that the lists come to a root."""
    groups: list[list[str]] = []
    for group in split_after(keys, lambda key: key[-1] in "08"):
        if groups and len(groups[-1]) == 1:
            groups[-1] += group
        else:
            groups.append(group)
    return groups


def _list(keys: list[str], pieces: dict[str, bytes]) -> str:
    listed = " ".join(keys).encode()
    key = _key(LIST, listed)
    pieces[key] = listed
    return key


def _key(kind: str, content: bytes | memoryview) -> str:
    return (kind + sha256(content).hexdigest())[:KEY_LENGTH]
