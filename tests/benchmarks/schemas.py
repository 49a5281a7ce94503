"""Checking an output of 3 MB against its schema: processor time, and memory as a multiple of the output's size."""

import json
import re
import subprocess
import sys
import time
from pathlib import Path

from handoffs.protocol.json_schema import mismatch
from handoffs.protocol.redaction import REDACTED

_ITEM = {"type": "object", "properties": {"price": {"type": "number"}}, "required": ["sku", "price"]}
_ROWS, _NULL = {"type": "array", "items": {"$ref": "#/$defs/Item"}}, {"type": "null"}
_OPTIONAL = {"anyOf": [_ROWS, _NULL]}
_TREE = {"anyOf": [{"type": "array", "items": {"$ref": "#/properties/rows"}}, _ITEM]}
CASES = {
    "passes": (_OPTIONAL, 1),
    "passes, with uniqueItems": (_ROWS | {"uniqueItems": True}, 1),
    "every row fails anyOf": (_OPTIONAL, "ten"),
    "every row fails nested oneOf": ({"oneOf": [_NULL, {"allOf": [_OPTIONAL]}, {"items": {"type": "string"}}]}, "ten"),
    "every row fails a recursive $ref": (_TREE, "ten"),
    "only the last row fails": (_OPTIONAL, "last"),
    "a row is repeated": ({"anyOf": [_ROWS | {"uniqueItems": True}, _NULL]}, "twice"),
    "no row is as contains asks": ({"anyOf": [{"contains": {"type": "string"}}, _NULL]}, 1),
    "every row is redacted": (_OPTIONAL, REDACTED),
}


def _kilobytes(name):
    return int(re.search(rf"{name}:\s+(\d+)", Path("/proc/self/status").read_text())[1])


def _check(case):
    rule, price = CASES[case]
    each = 1 if price in ("last", "twice") else price
    rows = [{"sku": f"A-{n:06}", "price": each} for n in range(3_000_000 // (28 + len(str(each))))]
    rows += {"last": [{"sku": "B"}], "twice": [rows[0]]}.get(price, [])
    size = len(json.dumps(rows, separators=(",", ":")))
    Path("/proc/self/clear_refs").write_text("5")
    before, began = _kilobytes("VmRSS"), time.process_time()
    found = mismatch({"$defs": {"Item": _ITEM}, "properties": {"rows": rule}}, {"rows": rows}, "output")
    took, grew = time.process_time() - began, (_kilobytes("VmHWM") - before) * 1024
    assert (found is None) == (case.startswith("passes") or price == REDACTED)
    print(found, file=sys.stderr)
    print(f"{took * 1000:.0f} ms, {grew / size:.1f} times")


def measure():
    from tests.benchmarks.harness import Figure

    for case in CASES:
        value = subprocess.check_output([sys.executable, "-m", __name__, case], text=True).strip()
        yield Figure(f"A schema check of 3 MB: {case}", "1 s, 25 times", value)


if __name__ == "__main__":
    _check(sys.argv[1])
