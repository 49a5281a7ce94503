"""The few things that Transom will not store, and the limits that it names when it says so."""

from dataclasses import dataclass, replace

MIB = 1024 * 1024


class Refused(Exception):
    """One item, or a whole request, was turned away. `code` is part of the protocol."""

    def __init__(self, code: str, message: str) -> None:
        super().__init__(message)
        self.code = code
        self.message = message


@dataclass(frozen=True)
class Limits:
    item_bytes: int = 8 * MIB
    request_bytes: int = 32 * MIB
    request_items: int = 10_000
    nesting: int = 100
    import_bytes: int = 512 * MIB

    def for_traces(self) -> "Limits":
        """Python's exporter sends up to 64 MiB, and never splits a batch. A limit that was lowered holds for it too."""
        is_lowered = self.request_bytes < Limits.request_bytes
        return self if is_lowered else replace(self, request_bytes=max(self.request_bytes, 64 * MIB))

    def exceeded(self, limit: str) -> Refused:
        value = getattr(self, limit)
        amount = f"{value // MIB} MiB" if value % MIB == 0 else f"{value:,} bytes"
        words = {
            "item_bytes": f"The item is larger than {amount}",
            "request_bytes": f"The request is larger than {amount}",
            "request_items": f"The request has more than {value:,} items",
            "nesting": f"Values are nested more than {value} levels deep",
            "import_bytes": f"The file is larger than {amount}",
        }
        return Refused("limit_exceeded", f"{words[limit]} (TRANSOM_MAX_{limit.upper()}).")
