"""The recordings in tests/data."""

import json
from pathlib import Path

DATA = Path(__file__).resolve().parents[1] / "data"
MAILMAN, SAMPLES = DATA / "captures/ahp", DATA / "samples"
JSON_FILES = [*sorted(MAILMAN.glob("*.jsonl")), *sorted(SAMPLES.iterdir())]


def items_of(path):
    text = path.read_text()
    return json.loads(text) if path.suffix == ".json" else [json.loads(line) for line in text.splitlines()]
