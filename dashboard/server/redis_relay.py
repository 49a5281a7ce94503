"""Passing wake-ups between the processes of a team, over Redis.

A process wakes its own watchers directly, and watchers read again every few seconds anyway. So nothing waits for
Redis, and its absence costs only delay.
"""

import asyncio
import contextlib
import logging
import threading
import uuid
from collections.abc import Collection, Iterator
from typing import Any

from django.conf import settings

from handoffs import wakeups

logger = logging.getLogger(__name__)

_GROUP = "wakeups"
_PATIENCE = 5
_PROBE_SECONDS = 1
_SHORTEST_GAP = 0.01


def namespace() -> str:
    """Keeps apart installations that share a Redis. Its numbered databases do not, as pub/sub ignores them."""
    return f"transom:{settings.DATABASES['default']['NAME']}:"


class Relay:
    def __init__(self) -> None:
        self.connected: bool | None = None
        """Whether this process hears its own messages come back. None until it knows."""
        self.received = 0
        self._id = uuid.uuid4().hex
        self._pending: set[str] = set()
        self._lock = threading.Lock()
        self._wanted = threading.Event()
        self._thread: threading.Thread | None = None
        self._stopping = False

    @contextlib.contextmanager
    def attached(self) -> Iterator[None]:
        """Pass on this process's announcements. A command that makes none never connects."""
        if not settings.REDIS_URL or self._send in wakeups.relays:
            yield
            return
        self._stopping = False
        wakeups.relays.append(self._send)
        try:
            yield
        finally:
            wakeups.relays.remove(self._send)
            self._stopping = True
            self._wanted.set()
            if self._thread:
                self._thread.join(_PATIENCE)
                self._thread = None

    def start(self) -> None:
        with self._lock:
            if settings.REDIS_URL and self._thread is None:
                self._thread = threading.Thread(target=lambda: asyncio.run(self._serve()), name="relay", daemon=True)
                self._thread.start()

    def _send(self, topics: Collection[str]) -> None:
        with self._lock:
            self._pending.update(topics)
        self._wanted.set()
        self.start()

    def _take(self) -> list[str]:
        self._wanted.clear()
        with self._lock:
            topics, self._pending = self._pending, set()
        return list(topics)

    async def _serve(self) -> None:
        from channels_redis.pubsub import RedisPubSubChannelLayer

        while True:
            layer = RedisPubSubChannelLayer(hosts=[settings.REDIS_URL], prefix=namespace())
            try:
                await self._exchange(layer)
            except Exception as error:
                if self.connected is not False:
                    logger.warning("Redis cannot be reached, so changes reach other servers seconds late: %s", error)
                self.connected = False
                self._take()
            with contextlib.suppress(Exception):
                await asyncio.wait_for(layer.flush(), _PATIENCE)
            if self._stopping:
                return
            await asyncio.sleep(_PROBE_SECONDS)

    async def _exchange(self, layer: Any) -> None:
        async with asyncio.timeout(_PATIENCE):
            channel = await layer.new_channel()
            await layer.group_add(_GROUP, channel)
        hearing = asyncio.create_task(self._hear(layer, channel))
        try:
            while not hearing.done():
                last = self._stopping
                # Sent even when empty: the layer does not say when its subscription has died, but silence does.
                message = {"from": self._id, "topics": self._take()}
                await asyncio.wait_for(layer.group_send(_GROUP, message), _PATIENCE)
                if last:
                    return
                await asyncio.sleep(_SHORTEST_GAP)
                if not self._stopping:
                    await asyncio.to_thread(self._wanted.wait, _PROBE_SECONDS)
            hearing.result()
        finally:
            hearing.cancel()
            await asyncio.gather(hearing, return_exceptions=True)

    async def _hear(self, layer: Any, channel: str) -> None:
        while True:
            async with asyncio.timeout(_PATIENCE):
                message = await layer.receive(channel)
            if not self.connected:
                if self.connected is False:
                    logger.warning("Redis is back")
                self.connected = True
                wakeups.wake_all()
            if message["from"] != self._id and message["topics"]:
                self.received += 1
                wakeups.wake(message["topics"])


relay = Relay()
