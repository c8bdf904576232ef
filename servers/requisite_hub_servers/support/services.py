"""Asks a web service whose address the config gives."""

import json
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any
from urllib.parse import urlsplit

from requisite_hub import ToolError, __version__

if TYPE_CHECKING:
    import aiohttp

USER_AGENT = f"requisite-hub/{__version__}"
LARGEST_BODY = 10 * 2**20
SECONDS = 20


async def read_body(response: "aiohttp.ClientResponse") -> bytes:
    """Counted after decompression, as it arrives."""
    body = bytearray()
    async for chunk in response.content.iter_any():
        body += chunk
        if len(body) > LARGEST_BODY:
            raise ToolError(f"The answer from {response.url.host} is larger than {LARGEST_BODY // 2**20} MB.")
    return bytes(body)


async def ask_service(
    service: str,
    url: str,
    parameters: Mapping[str, str | int | float],
    headers: Mapping[str, str] | None = None,
    advice: Mapping[int, str] | None = None,
) -> dict[str, Any]:
    """The JSON object that a GET returns. `advice` says what to do about a status."""
    import aiohttp

    where = f"{service} at {urlsplit(url).hostname}"
    sent = {"User-Agent": USER_AGENT, "Accept": "application/json", **(headers or {})}
    try:
        async with (
            aiohttp.ClientSession(trust_env=True, timeout=aiohttp.ClientTimeout(SECONDS)) as session,
            # A redirect would take a key in the headers along to another host.
            session.get(url, params=parameters, headers=sent, allow_redirects=not headers) as response,
        ):
            body = await read_body(response)
    except (aiohttp.ClientError, TimeoutError) as error:
        # The error's own text may hold the URL, and a key with it.
        raise ToolError(f"{where} cannot be reached ({type(error).__name__}). Check the network.") from error
    try:
        answer = json.loads(body)
    except ValueError:
        answer = None
    if response.status != 200:
        known = {429: "Its rate limit is reached: try again later.", **(advice or {})}
        reason = answer.get("reason", "") if isinstance(answer, dict) else ""
        raise ToolError(f"{where} answered with status {response.status}. {known.get(response.status, reason)}".strip())
    if not isinstance(answer, dict):
        raise ToolError(f"{where} did not answer with JSON. Check its address in the config.")
    return answer
