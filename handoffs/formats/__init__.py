"""Adapters that turn what other systems say into Transom's events."""
