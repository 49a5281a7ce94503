"""Transom's clock. Only the endpoints read it; everything behind them is handed `now`."""

import time


def now() -> int:
    return time.time_ns() // 1000
