"""The checks whose cost grows with a value. An event keeps the results, so they can precede its transaction."""

from typing import Any

from handoffs.protocol.json_schema import Mismatch, mismatch
from handoffs.protocol.json_values import checksum, dump


class Checks:
    """Of one event, whose payload and output do not change."""

    def __init__(self) -> None:
        self._mismatches: dict[tuple[str, str], Mismatch | None] = {}
        self._checksum: list[str | None] = []
        self.received: dict[int, bool] = {}
        """Whether an acknowledgement's checksum is that of the payload in the event at each seq."""

    def mismatch(self, schema: Any, value: Any, field: str) -> Mismatch | None:
        key = dump(schema), field
        if key not in self._mismatches:
            self._mismatches[key] = mismatch(schema, value, field)
        return self._mismatches[key]

    def checksum(self, payload: Any) -> str | None:
        if not self._checksum:
            self._checksum.append(checksum(payload))
        return self._checksum[0]
