"""Lengths of time in words."""


def stopwatch(seconds: float, decimals: int = 0) -> str:
    """A place on the timeline: 0:09, 1:02:03, 2d 3:00:00."""
    whole, fraction = divmod(int(max(seconds, 0) * 10**decimals + 1e-6), 10**decimals)
    minutes, second = divmod(whole, 60)
    hours, minute = divmod(minutes, 60)
    days, hour = divmod(hours, 24)
    text = f"{hour}:{minute:02}:{second:02}" if hours else f"{minute}:{second:02}"
    return (f"{days}d " if days else "") + text + (f".{fraction:0{decimals}}" if decimals else "")


def roughly(seconds: float) -> str:
    """A length: 40 ms, 0.2 s, 12 s, 2 min, 3 h, 4 days."""
    seconds = max(seconds, 0)
    if seconds < 0.1:
        return f"{seconds * 1000:.0f} ms"
    if seconds < 10:
        return f"{seconds:.1f} s"
    if seconds < 120:
        return f"{int(seconds)} s"
    if seconds < 7200:
        return f"{int(seconds / 60)} min"
    return f"{int(seconds / 3600)} h" if seconds < 172_800 else f"{int(seconds / 86_400)} days"
