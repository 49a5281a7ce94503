"""Figures across runs, and training data."""

from ninja import Router

router = Router(tags=["Figures"])
