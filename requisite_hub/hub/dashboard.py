"""Wires in the pages beside /mcp: the dashboard, the metrics and the health checks."""

import asyncio
import sys
from dataclasses import replace
from typing import TYPE_CHECKING

from requisite_hub._runtime.redaction import redact
from requisite_hub.config.loading import Config
from requisite_hub.core.context import LOCAL, CallContext
from requisite_hub.core.events import Event
from requisite_hub.core.runs import Binding
from requisite_hub.hub.status import HubStatus
from requisite_hub.policy.approvals import Approvals
from requisite_hub.policy.callers import Callers
from requisite_hub.policy.guard import Guard
from requisite_hub.runs.handle import RunsHandle
from requisite_hub.runs.runner import HubRunner
from requisite_hub.telemetry.call_log import CallLog
from requisite_hub.telemetry.service import Telemetry
from requisite_hub.upstream.environment import Environment
from requisite_hub.upstream.external import ExternalServer
from requisite_hub.upstream.server import Server

if TYPE_CHECKING:
    from starlette.types import ASGIApp, Receive, Scope, Send

    from requisite_hub.serving.dashboard.board import Board, RunRecords
    from requisite_hub.serving.gate import Gate
    from requisite_hub.telemetry.metrics import Metrics

SHORTEST_SECRET = 16


class Dashboard:
    """Nothing is kept or loaded until the hub serves HTTP."""

    def __init__(
        self,
        *,
        environment: Environment,
        guard: Guard,
        approvals: Approvals,
        callers: Callers,
        runner: HubRunner,
        status: HubStatus,
        telemetry: Telemetry,
        calls: CallLog | None = None,
    ) -> None:
        self._calls = calls
        self._environment = environment
        self._events = environment.events
        self._guard = guard
        self._approvals = approvals
        self._callers = callers
        self._runner = runner
        self._status = status
        self._telemetry = telemetry
        self._board: Board | None = None
        self._metrics: Metrics | None = None
        self._secret: str | None = None
        self._running = False
        self._told = False

    def configure(self, config: Config) -> None:
        where = "dashboard", "secret"
        self._secret = self._telemetry.filled(config, where, config.settings.dashboard.secret)
        if self._secret is not None and (len(self._secret) < SHORTEST_SECRET or not self._secret.isascii()):
            raise config.error(where, f"use at least {SHORTEST_SECRET} characters, all ASCII.")
        self._apply()

    def start(self) -> None:
        self._running = True
        self._apply()

    def stop(self) -> None:
        self._running = False

    async def close(self) -> None:
        self._running = False

    async def open_for_owner(self, token: str) -> int:
        raise NotImplementedError

    def watched(self, caller: str) -> bool:
        """Whether a person who may answer for this caller has the dashboard open."""
        return self._board is not None and self._board.watched(caller)

    def pages(self, gate: "Gate", draining: asyncio.Event) -> "ASGIApp":
        """Returns the application for every path but /mcp. Its code is loaded at the first request."""
        from requisite_hub.serving.dashboard.board import Board

        if self._board is None:
            self._board = Board(self._events)
            self._events.subscribe(self._tell_address, "listening")
        board = self._board
        pages: ASGIApp | None = None

        async def serve(scope: "Scope", receive: "Receive", send: "Send") -> None:
            nonlocal pages
            if pages is None:
                pages = self._make_pages(gate, draining, board)
            await pages(scope, receive, send)

        self._apply()
        return serve

    def _apply(self) -> None:
        if self._board is None:
            return
        from requisite_hub.telemetry.metrics import Metrics

        settings = self._environment.config.settings
        if settings.metrics and not self._metrics:
            everything = CallContext(LOCAL)
            self._metrics = Metrics(self._events, lambda tool: tool in self._guard.namespace.table(everything).entries)
        elif self._metrics and not settings.metrics:
            self._metrics.close()
            self._metrics = None
        self._board.configure(enabled=settings.dashboard.enabled, secret=self._secret)
        if self._running and self._board.enabled and self._secret is None and not self._told:
            self._told = True
            _tell(f"The dashboard's secret, for approving calls, is {self._board.secret}")

    def _tell_address(self, event: Event) -> None:
        if self._board and self._board.enabled:
            _tell(f"The dashboard is at {event.data['url']}/")
        if path := self._telemetry.audit_path:
            _tell(redact(f"The audit log is {path}"))

    def _make_pages(self, gate: "Gate", draining: asyncio.Event, board: "Board") -> "ASGIApp":
        from requisite_hub.serving.dashboard.board import Backstage
        from requisite_hub.serving.dashboard.pages import Pages

        backstage = Backstage(
            self._events,
            self._guard,
            self._approvals,
            self._runner.client,
            self._callers.context,
            self._status.report,
            self._runs,
            self._metrics_page,
            lambda: self._environment.config.settings.limits.message_bytes,
        )
        return Pages(gate, draining, backstage, board)

    def _runs(self, context: CallContext) -> "RunRecords | None":
        """A hub that can run nothing does not open its store to look."""
        runner = self._runner
        if not (runner.runnables("agent") or runner.runnables("workflow")):
            return None
        # The handle shows the hub's own user everyone's runs. Whoever opens a page with no sign-in is not that user.
        visitor = context.but(caller=replace(context.caller))
        return RunsHandle(runner.runs, Binding(runner, lambda: visitor))

    def _metrics_page(self) -> bytes | None:
        if self._metrics is None:
            return None
        servers = {name: _is_up(server) for name, server in self._guard.namespace.pool.servers.items()}
        return self._metrics.page(servers, len(self._approvals.waiting), self._telemetry.exporters)


def _is_up(server: Server) -> bool:
    """For the team, whoever asks. A caller who lacks a server's secret or sign-in shows nothing about the server."""
    if not (server.personal and isinstance(server, ExternalServer)):
        return server.state(CallContext())[0] != "down"
    states = {link.instance.state for link in server.links.values() if not (link.unset or link.needs_sign_in)}
    return "ready" in states or "down" not in states


def _tell(line: str) -> None:
    print(line, file=sys.stderr, flush=True)
