"""Importing files from a page."""
