"""How a store fails, and how a durable run waits for one that is away."""

import asyncio
from collections.abc import Awaitable, Callable
from contextvars import ContextVar
from typing import TypeVar

from requisite_hub.core.waiting import tell_of_waiting
from requisite_hub.errors import HubError

T = TypeVar("T")

DEADLINE = 10.0
"""Seconds that one use of a store may take, unless it asks for more."""
_FIRST_PAUSE = 0.1
_LONGEST_PAUSE = 2.0


class StoreError(HubError):
    """The store cannot be used for this, and trying again will not help."""


class StoreOutage(StoreError):
    """The store is away, silent or full. That says nothing about what was asked of it, so it may be asked again."""


class StoreRefusal(StoreOutage):
    """The store is there, and will not have this hub. Its runs wait for that to be mended, and no new one starts."""


outlasts_outages = ContextVar[bool]("outlasts_outages", default=False)
"""True in the tasks of a durable run."""


async def until_it_works(use: Callable[[], Awaitable[T]]) -> T:
    """Repeats a use of a store for as long as the store is away. It must be safe to repeat."""
    pause = _FIRST_PAUSE
    while True:
        try:
            return await use()
        except StoreOutage as outage:
            if pause == _LONGEST_PAUSE:
                tell_of_waiting(outage)
            await asyncio.sleep(pause)
            pause = min(2 * pause, _LONGEST_PAUSE)


async def waiting_if_durable(use: Callable[[], Awaitable[T]]) -> T:
    """Uses a store. In a durable run an outage is waited out, and anywhere else it is raised."""
    if outlasts_outages.get():
        return await until_it_works(use)
    return await use()
