"""Showing JSON and numbers to people."""
