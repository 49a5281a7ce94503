"""Connecting an app: the lines to paste for its framework, and what its first spans show."""
