"""Signs in the person at a terminal: in their browser, by a code, or by an address that they paste."""

import asyncio
import contextlib
import os
import secrets
import sys
import threading
import webbrowser
from collections.abc import Callable
from typing import Literal
from urllib.parse import urlsplit

import httpx2
import mcp  # noqa: F401 - before its submodules: see wire/sdk.py
from mcp.client.oauth import OAuthError, authorize_in_browser

from requisite_hub._runtime import portal
from requisite_hub.errors import Unavailable
from requisite_hub.upstream.device_flow import sign_in_by_code
from requisite_hub.upstream.oauth import Account
from requisite_hub.upstream.sign_in import SECONDS

Way = Literal["browser", "code", "paste"]
"""`code` becomes `paste` at an issuer that has no device flow."""
Say = Callable[[str], None]
_THIS_MACHINE = ("127.0.0.1", "::1", "localhost")
_PASTE = "If the browser is on another machine, it ends at a page that does not load. Paste that page's address here:"


def has_browser() -> bool:
    if any(map(os.environ.get, ("BROWSER", "DISPLAY", "WAYLAND_DISPLAY", "WSL_DISTRO_NAME"))):
        return True
    return sys.platform in ("darwin", "win32") and "SSH_CONNECTION" not in os.environ


async def log_in(account: Account, way: Way, say: Say) -> None:
    """Signs in afresh, whatever is saved. Raises `Unavailable`."""
    try:
        if account.settings.grant:
            await account.auth.refresh()
        elif way != "code" or not await sign_in_by_code(account, say):
            await _by_address(account, say, opens_browser=way == "browser")
    except OAuthError as error:
        raise Unavailable(f"The sign-in failed. {account.explain(error)}") from error
    finally:
        account.forget_wanted_scopes()  # If the issuer refuses one, the next sign-in must not ask for it again.
    account.note_sign_in()


async def _by_address(account: Account, say: Say, *, opens_browser: bool) -> None:
    redirect = account.settings.redirect_uri
    if redirect and urlsplit(redirect).hostname not in _THIS_MACHINE:
        await _by_pasting_alone(account, say)
        return

    async def show(start: str) -> None:
        """`start` is on the SDK's listener, and leads on to the issuer."""
        async with httpx2.AsyncClient(trust_env=False) as local:
            say(f"Open this URL to sign in: {(await local.get(start)).headers['location']}")
            if opens_browser:  # Some browsers do not return until they are closed.
                threading.Thread(target=webbrowser.open, args=[start], daemon=True).start()
            if opens_browser and not sys.stdin.isatty():
                return  # What is piped in is not meant for this.
            say(_PASTE)
            # A pasted address is handed to the listener, as a browser on this machine would have done.
            while (pasted := await _line()) is not None:
                with contextlib.suppress(httpx2.HTTPError, httpx2.InvalidURL, ValueError):
                    arrival = urlsplit(_address_in(pasted, "http"))._replace(
                        scheme="http", netloc=urlsplit(start).netloc
                    )
                    if (await local.get(arrival.geturl())).is_success:
                        return
                say("That is not the address that the sign-in ended at. It has ?code= in it. Try again:")

    await authorize_in_browser(account.auth, account.challenge, open_url=show, timeout=SECONDS)


async def _by_pasting_alone(account: Account, say: Say) -> None:
    """The client's registered address is on another machine, so nothing here can listen at it."""
    session = secrets.token_hex(16)
    started = await account.auth.start_authorization(account.challenge, session_id=session)
    say(f"Open this URL to sign in: {started.url}")
    say("Then paste the address of the page that the browser ends at:")
    await account.auth.finish_authorization(_address_in(await _line() or "", "https"), session_id=session)


def _address_in(pasted: str, scheme: str) -> str:
    """People paste an address in quotes, and some browsers copy it without its scheme."""
    address = pasted.strip("\"'<>")
    return address if "://" in address.partition("?")[0] else f"{scheme}://{address}"


async def _line() -> str | None:
    """Returns a line of standard input, or None at its end. The program may exit while this still waits."""
    line: asyncio.Future[str | None] = portal.loop().create_future()

    def read() -> None:
        data = b""
        with contextlib.suppress(OSError, ValueError):
            # Unbuffered, since Python cannot shut down while a thread holds the lock of a buffered stream.
            while not data.endswith(b"\n") and (byte := os.read(sys.stdin.fileno(), 1)):
                data += byte
        line.get_loop().call_soon_threadsafe(deliver, data.decode(errors="replace").strip() if data else None)

    def deliver(text: str | None) -> None:
        if not line.done():
            line.set_result(text)

    threading.Thread(target=read, daemon=True).start()
    return await line
