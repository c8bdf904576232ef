"""Serves a hub until the process is told to stop."""

import asyncio
import contextlib
import os
import signal
import sys
import threading
from collections.abc import Callable, Coroutine, Iterator, Sequence
from typing import TYPE_CHECKING, Any

from requisite_hub._runtime import portal
from requisite_hub._runtime.descriptors import raise_descriptor_limit
from requisite_hub.errors import ConfigError
from requisite_hub.hub.engine import HubEngine
from requisite_hub.serving.stdio import Stdio, claim_stdio
from requisite_hub.upstream.environment import ANCESTORS

if TYPE_CHECKING:
    from requisite_hub.serving.application import Application
    from requisite_hub.serving.gate import Identify

_SWITCH_INTERVAL = 0.0002
"""Seconds that the loop waits for the interpreter's lock while one caller's Python tool computes. Python's is 5 ms."""


def application(
    engine: HubEngine,
    identify: "Identify | None" = None,
    allowed_hosts: Sequence[str] = (),
    allowed_origins: Sequence[str] = (),
    *,
    listens: bool = False,
) -> "Application":
    from requisite_hub.serving.application import Application
    from requisite_hub.serving.gate import Gate
    from requisite_hub.serving.http import McpEndpoint

    _begin_serving(engine)
    gate = Gate(identify, allowed_hosts, allowed_origins, listens=listens)
    endpoint = McpEndpoint(engine.dispatcher, engine.guard, gate)
    routes = engine.access.protect(gate, endpoint, engine.environment)
    engine.telemetry.serve_http(authenticated=gate.identify is not None)
    draining = asyncio.Event()
    pages = engine.dashboard.pages(gate, draining)
    return Application(endpoint, gate, routes=routes, pages=pages, draining=draining, start=engine.start)


def _begin_serving(engine: HubEngine) -> None:
    if engine.config.path and engine.config.project in os.environ.get(ANCESTORS, "").split():
        raise ConfigError(
            f"The hub of {engine.config.path} has started itself as a server. Remove that entry to end the loop."
        )
    raise_descriptor_limit()
    engine.environment.serving = True
    engine.configure_servers()  # Built-ins have stricter defaults now.


def serve_stdio(engine: HubEngine) -> None:
    claim_stdio()

    portal.apply(lambda: _begin_serving(engine))
    _until_stopped(engine, lambda stop: Stdio(engine.dispatcher, engine.meet).serve(stop))


def serve_http(
    engine: HubEngine,
    host: str,
    port: int,
    *,
    tls_cert: str | None = None,
    tls_key: str | None = None,
    trusted_proxies: Sequence[str] = (),
) -> None:
    from requisite_hub.serving.application import bind, listen
    from requisite_hub.serving.gate import is_loopback
    from requisite_hub.serving.owner import can_tell

    app = portal.apply(lambda: application(engine, listens=True))
    if not is_loopback(host) and not engine.access.asks_who:
        raise ConfigError(
            f"{host} can be reached from other machines, and nobody is asked who they are. Add auth to the config."
        )
    if engine.access.asks_who:
        sys.setswitchinterval(_SWITCH_INTERVAL)
    options: dict[str, Any] = {"proxy_headers": bool(trusted_proxies), "forwarded_allow_ips": list(trusted_proxies)}
    if tls_cert or tls_key:
        _check_tls(tls_cert, tls_key)
        options |= {"ssl_certfile": tls_cert, "ssl_keyfile": tls_key}

    async def run(stop: asyncio.Event) -> None:
        await engine.start()
        address = f"http{'s' if tls_cert else ''}://{f'[{host}]' if ':' in host else host}:{listener.getsockname()[1]}"
        print(f"requisite-hub is serving MCP at {address}/mcp", file=sys.stderr, flush=True)
        owner_only = not (engine.access.asks_who or engine.config.settings.auth_none)
        if owner_only and not await can_tell(listener.getsockname()[0]):
            advice = "This system does not say whose a connection is, so hosts must send the bearer token"
            print(advice, app.gate.owner_token, file=sys.stderr, flush=True)
        engine.events.emit("listening", url=address)
        await listen(app, listener, stop, **options)

    with bind(host, port) as listener:
        _until_stopped(engine, run)


def _check_tls(certificate: str | None, key: str | None) -> None:
    import ssl

    try:
        ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER).load_cert_chain(certificate or "", key)
    except OSError as error:
        raise ConfigError(
            f"TLS needs a certificate and its key as PEM files (--tls-cert, --tls-key): {error}"
        ) from error


def _until_stopped(engine: HubEngine, serve: Callable[[asyncio.Event], Coroutine[None, None, None]]) -> None:
    stop = asyncio.Event()

    async def run() -> None:
        try:
            await serve(stop)
        finally:
            await engine.close()

    with _on_signals(lambda: portal.loop().call_soon_threadsafe(stop.set)):
        portal.run(run())


@contextlib.contextmanager
def _on_signals(stop: Callable[[], object]) -> Iterator[None]:
    """The first signal lets calls finish. A second one has its usual effect."""
    numbers = (signal.SIGINT, signal.SIGTERM) if threading.current_thread() is threading.main_thread() else ()
    before = {number: signal.getsignal(number) for number in numbers}

    def restore() -> None:
        for number, handler in before.items():
            signal.signal(number, handler)

    def handle(*_: object) -> None:
        restore()
        stop()

    for number in numbers:
        signal.signal(number, handle)
    try:
        yield
    finally:
        restore()
