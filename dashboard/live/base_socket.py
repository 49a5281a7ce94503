"""What both sockets share."""

import asyncio
import logging
from collections.abc import Coroutine
from contextlib import ExitStack, suppress
from typing import Any

from channels.consumer import get_handler_name
from channels.exceptions import StopConsumer
from channels.generic.websocket import AsyncWebsocketConsumer

logger = logging.getLogger(__name__)

RECHECK_SECONDS = 5
"""How long a lost wake-up can delay a screen, a decision or the end of revoked access."""

ACCESS_ENDED = 4401


class Socket(AsyncWebsocketConsumer):  # type: ignore[misc]
    """Turns everyone away. Subclasses accept whom they know."""

    def __init__(self) -> None:
        super().__init__()
        self.cleanup = ExitStack()
        """What is undone when the socket closes."""

    async def __call__(self, scope: Any, receive: Any, send: Any) -> None:
        # Channels' own loop makes a task for each message, and takes it through the one thread that all sockets share.
        self.scope, self.base_send = scope, send
        with self.cleanup, suppress(StopConsumer):
            while message := await receive():
                await getattr(self, get_handler_name(message))(message)

    async def connect(self) -> None:
        await self.close()

    def header(self, name: bytes) -> str:
        return next((value.decode("latin-1") for key, value in self.scope["headers"] if key == name), "")

    def start(self, work: Coroutine[Any, Any, None]) -> None:
        """Run work for as long as the socket is open. If it fails, the socket closes, and the peer reconnects."""

        async def supervised() -> None:
            try:
                await work
            except Exception:
                logger.exception("A socket failed")
                await self.close(4500)

        self.cleanup.callback(asyncio.create_task(supervised()).cancel)
