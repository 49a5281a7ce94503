"""Keeping open pages up to date over a socket."""
