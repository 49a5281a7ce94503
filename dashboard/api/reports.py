"""Post-mortem reports."""

from ninja import Router

router = Router(tags=["Runs and packets"])
