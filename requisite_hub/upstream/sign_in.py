"""Sends a caller to a server's sign-in page, by URL elicitation."""

import asyncio
import secrets
from collections.abc import Awaitable, Callable
from typing import TYPE_CHECKING, Any

from requisite_hub._runtime.codec import Json
from requisite_hub.core.context import CallContext
from requisite_hub.core.tools import Permission
from requisite_hub.errors import Unavailable

if TYPE_CHECKING:
    from requisite_hub.upstream.oauth import Account

SECONDS = 600
TOOL: Json = {
    "name": "sign_in",
    "description": "Ask the user to sign in to this server. Its tools appear once they have.",
    "inputSchema": {"type": "object", "properties": {}},
    "annotations": Permission.READ_ONLY.annotations,
}
"""Stands in for the tools of a server that shows none to a stranger."""
ONLY_TOOL = {TOOL["name"]: TOOL}

Show = Callable[[str], Awaitable[None]]
SignIn = Callable[["Account", str, str, Show], Awaitable[None]]
"""Takes the account, the server's name, the caller's id, and a way to show the caller an address."""


async def on_this_machine(account: "Account", server: str, caller: str, show: Show | None) -> None:
    """Signs in a caller whose browser can reach a port on loopback. Without `show`, a browser is opened."""
    import mcp  # noqa: F401 - before its submodules: see wire/sdk.py
    from mcp.client.oauth import OAuthError, authorize_in_browser

    try:
        await authorize_in_browser(account.auth, account.challenge, open_url=show, timeout=SECONDS)
    except OAuthError as error:
        raise Unavailable(f"signing in to {server} failed: {account.explain(error)}") from error


async def ask_to_sign_in(
    sign_in: SignIn, account: "Account", server: str, context: CallContext, under_way: set[asyncio.Task[None]]
) -> None:
    """Returns once the caller has signed in. Raises `Unavailable` if they have not.

    The sign-in may outlast this call, and is in `under_way` until it ends.
    """
    link: asyncio.Future[str] = asyncio.get_running_loop().create_future()

    async def show(url: str) -> None:
        link.set_result(url)

    async def see_through() -> None:
        try:
            await sign_in(account, server, context.caller.id, show)
        finally:
            account.forget_wanted_scopes()  # If the issuer refuses one, the next sign-in must not ask for it again.
        account.note_sign_in()

    signing_in = asyncio.create_task(see_through())
    under_way.add(signing_in)
    signing_in.add_done_callback(under_way.discard)
    either: list[asyncio.Future[Any]] = [link, signing_in]
    await asyncio.wait(either, return_when=asyncio.FIRST_COMPLETED)
    if not link.done():
        return await signing_in
    signing_in.add_done_callback(lambda task: task.cancelled() or task.exception())
    page = {
        "mode": "url",
        "url": link.result(),
        "elicitationId": secrets.token_hex(16),
        "message": f"Sign in to {server}.",
    }
    if not context.host.can("elicitation/create", page):
        # The sign-in stays open, for a user who reads the address in the answer.
        raise Unavailable(f"it needs a sign-in. Open {link.result()} and then call again.")
    try:
        if (await context.ask("elicitation/create", page)).get("action") != "accept":
            raise Unavailable("it needs a sign-in, which was declined.")
        with context.pauses:
            await asyncio.wait([signing_in])
        if signing_in.cancelled():
            raise Unavailable("its sign-in was called off.")
        signing_in.result()
    finally:
        signing_in.cancel()
    context.host.notify("notifications/elicitation/complete", {"elicitationId": page["elicitationId"]})
    return None
