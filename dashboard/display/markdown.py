"""Writing Markdown in which agents' text stays text: it cannot format, link or mention anyone."""

import re

_SYNTAX = re.compile(r"[\\`*~|$]|(?<![^\W_])_|_(?![^\W_])|\](?=[(\[:])|&(?=#?\w+;)")
_TRACKER_SYNTAX = re.compile(r"(?<!\w)@\w|#\d|://|www\.|@\S+\.\w")
_BLOCK_SYNTAX = re.compile(r"^(\d*)([-+=#>\[.)])")


def as_text(text: str) -> str:
    """One line, with only what would be read as syntax escaped, so that the source stays readable."""
    words = (
        as_code(word) if _TRACKER_SYNTAX.search(word) else _SYNTAX.sub(r"\\\g<0>", word).replace("<", "&lt;")
        for word in text.split()
    )
    return _BLOCK_SYNTAX.sub(r"\1\\\2", " ".join(words))


def as_code(text: str) -> str:
    text, ticks = " ".join(text.split()), _ticks(text, 1)
    return f"{ticks} {text} {ticks}" if "`" in text else f"`{text}`"


def _ticks(text: str, fewest: int) -> str:
    return "`" * max(fewest, max(map(len, re.findall("`+", text)), default=0) + 1)


def as_quote(markdown: str) -> str:
    """People's Markdown is kept as it is. The quote keeps an unclosed code block from swallowing the rest."""
    return "\n".join(f"> {line}" for line in markdown.splitlines())


def as_block(text: str) -> str:
    fence = _ticks(text, 3)
    return f"{fence}\n{text}\n{fence}"
