"""What happened: the event log, the state derived from it, and the one way to write to it."""
