"""Carries a stream from the hub's loop to its reader in batches. One crossing costs more than many pieces do."""

import asyncio
import contextlib
from collections.abc import AsyncGenerator, Generator
from typing import TypeVar, cast

from requisite_hub._runtime import portal

T = TypeVar("T")


async def read_ahead(items: AsyncGenerator[T, None]) -> AsyncGenerator[list[T], None]:
    """Each batch is all that has come since the last. For streams in which reading on does no harm."""
    come: list[T] = []
    news = asyncio.Event()

    async def read() -> None:
        async with contextlib.aclosing(items):
            async for item in items:
                come.append(item)
                news.set()

    def ended(task: asyncio.Task[None]) -> None:
        if not task.cancelled():
            task.exception()  # Or asyncio would log it, if the reader has left.
        news.set()

    reading = asyncio.create_task(read())
    reading.add_done_callback(ended)
    try:
        while come or not reading.done():
            if not come:
                news.clear()
                await news.wait()
            batch, come = come, []
            yield batch
        reading.result()
    finally:
        await portal.stop(reading)


def iterate(batches: AsyncGenerator[list[T], None]) -> Generator[T, None, None]:
    with contextlib.closing(cast("Generator[list[T], None, None]", portal.iterate(batches))) as crossed:
        for batch in crossed:
            yield from batch


async def aiterate(batches: AsyncGenerator[list[T], None]) -> AsyncGenerator[T, None]:
    async with contextlib.aclosing(portal.aiterate(batches)) as crossed:
        async for batch in crossed:
            for item in batch:
                yield item
