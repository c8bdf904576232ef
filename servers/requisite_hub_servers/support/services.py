"""Asks a web service whose address the config gives."""

import asyncio
import functools
import json
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any
from urllib.parse import urlsplit

from requisite_hub import ToolError, __version__

if TYPE_CHECKING:
    import ssl

    import aiohttp

USER_AGENT = f"requisite-hub/{__version__}"
LARGEST_BODY = 10 * 2**20
SECONDS = 20


@functools.cache
def _system_trust() -> "ssl.SSLContext":
    import httpx2

    return httpx2.create_ssl_context()


async def trust_for(url: str) -> "ssl.SSLContext | bool":
    """Trust the certificates that remote servers and models do. On macOS, Python's own default may know none."""
    return await asyncio.to_thread(_system_trust) if url.startswith("https:") else True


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
    key: str | None = None,
) -> dict[str, Any]:
    """The JSON object that a GET returns. `advice` says what to do about a status. `key` is never shown."""
    import aiohttp

    where = f"{service} at {urlsplit(url).hostname}"
    sent = {"User-Agent": USER_AGENT, "Accept": "application/json", **(headers or {})}
    trust = await trust_for(url)
    try:
        async with (
            aiohttp.ClientSession(trust_env=True, timeout=aiohttp.ClientTimeout(SECONDS)) as session,
            # A redirect would take the query, and any key, to a host that the user did not choose.
            session.get(url, params=parameters, headers=sent, allow_redirects=False, ssl=trust) as response,
        ):
            body = await read_body(response)
    except aiohttp.ClientSSLError as error:
        raise ToolError(f"{where} cannot be reached: its certificate is not trusted. Set SSL_CERT_FILE.") from error
    except (aiohttp.ClientError, TimeoutError) as error:
        # The error's own text may hold the URL, and a key with it.
        raise ToolError(f"{where} cannot be reached ({type(error).__name__}). Check the network.") from error
    try:
        answer = json.loads(body)
    except ValueError:
        answer = None
    if 300 <= response.status < 400:
        target = urlsplit(response.headers.get("Location", ""))
        raise ToolError(
            f"{where} redirects to {target._replace(query='').geturl()[:200]}, which was not asked. "
            "If it has moved, give its new address in the config."
        )
    if response.status != 200:
        reason = _reason_in(answer).replace(key, "***") if key else _reason_in(answer)
        if response.status == 429 and not reason:
            wait = response.headers.get("Retry-After", "")
            reason = f"Its rate limit is reached: try again {f'in {wait} s' if wait.isdigit() else 'later'}."
        said = " ".join(filter(None, (reason, (advice or {}).get(response.status))))
        raise ToolError(f"{where} answered with status {response.status}. {said}".strip())
    if not isinstance(answer, dict):
        raise ToolError(f"{where} did not answer with JSON. Check its address in the config.")
    return answer


def _reason_in(answer: object) -> str:
    """Open-Meteo gives `reason`, Brave `error.detail`, and SearXNG `error`."""
    if not isinstance(answer, dict):
        return ""
    error = answer.get("error")
    reason = answer.get("reason") or (error.get("detail") if isinstance(error, dict) else error)
    return reason[:500] if isinstance(reason, str) else ""
