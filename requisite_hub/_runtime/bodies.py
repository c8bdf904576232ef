"""Reads a request's body, which may be of any length."""

from collections.abc import AsyncIterable


async def read_at_most(limit: int, pieces: AsyncIterable[bytes]) -> bytes | None:
    """Returns the pieces joined, or None as soon as they are more than `limit` bytes."""
    body = bytearray()
    async for piece in pieces:
        body += piece
        if len(body) > limit:
            return None
    return bytes(body)
