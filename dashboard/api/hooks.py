"""Claude Code's hooks."""

from ninja import Router

router = Router(tags=["Imports"])
