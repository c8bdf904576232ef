"""Wires in the pages beside /mcp: the dashboard, the metrics and the health checks."""

import asyncio
import sys
from functools import cached_property
from importlib import import_module
from typing import TYPE_CHECKING

from requisite_hub._runtime import portal
from requisite_hub._runtime.redaction import redact
from requisite_hub.config.loading import Config
from requisite_hub.core.context import LOCAL, CallContext
from requisite_hub.core.events import Event
from requisite_hub.core.runs import Binding
from requisite_hub.errors import HubError
from requisite_hub.hub.status import HubStatus
from requisite_hub.policy.approvals import Approvals
from requisite_hub.policy.callers import Callers
from requisite_hub.policy.guard import Guard
from requisite_hub.runs.handle import RunsHandle
from requisite_hub.runs.runner import HubRunner
from requisite_hub.serving.dashboard.board import Backstage, Secret, Watchers
from requisite_hub.telemetry.call_log import CallLog
from requisite_hub.telemetry.service import Telemetry
from requisite_hub.upstream.environment import Environment

if TYPE_CHECKING:
    from starlette.types import ASGIApp, Receive, Scope, Send

    from requisite_hub.serving.dashboard.private import PrivatePort
    from requisite_hub.serving.gate import Gate
    from requisite_hub.telemetry.metrics import Metrics

SHORTEST_SECRET = 16


class Dashboard:
    """No web code is loaded until a page is asked for."""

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
        calls: CallLog,
    ) -> None:
        self._environment = environment
        self._guard = guard
        self._approvals = approvals
        self._callers = callers
        self._runner = runner
        self._status = status
        self._telemetry = telemetry
        self._calls = calls
        self._watchers = Watchers()
        self._private_ports: set[PrivatePort] = set()
        self._metrics: Metrics | None = None
        self.configured_secret: str | None = None
        self._secret: Secret | None = None
        """There is one once the hub serves HTTP."""
        self._running = False
        self._listening = False
        self._told = False

    @property
    def enabled(self) -> bool:
        return self._environment.config.settings.dashboard.enabled

    def configure(self, config: Config) -> None:
        where = "dashboard", "secret"
        secret = self._telemetry.filled(config, where, config.settings.dashboard.secret)
        if secret is not None and (len(secret) < SHORTEST_SECRET or not secret.isascii()):
            raise config.error(where, f"use at least {SHORTEST_SECRET} characters, all ASCII.")
        self.configured_secret = secret
        self._apply()

    def start(self) -> None:
        self._running = True
        self._apply()

    async def close(self) -> None:
        self._running = False
        await asyncio.gather(*(port.close() for port in list(self._private_ports)))

    def watched(self, caller: str) -> bool:
        """Returns whether a person who may answer for this caller has the dashboard open."""
        return self._watchers.watch(caller)

    def pages(self, gate: "Gate", draining: asyncio.Event) -> "ASGIApp":
        """Returns the application for every path but /mcp. Its code is loaded at the first request."""
        if self._secret is None:
            self._secret = Secret()
            self._environment.events.subscribe(self._tell_address, "listening")
        secret = self._secret
        pages: ASGIApp | None = None

        def owner_only() -> bool:
            return self._listening and not self._environment.config.settings.auth_none

        async def serve(scope: "Scope", receive: "Receive", send: "Send") -> None:
            nonlocal pages
            if pages is None:
                from requisite_hub.serving.dashboard.pages import Pages

                pages = Pages(gate, draining, self._backstage, secret, owner_only=owner_only)
            await pages(scope, receive, send)

        self._apply()
        return serve

    async def open_for_owner(self, token: str) -> int:
        """Opens a port on loopback for `requisite-hub dashboard`, which admits only this token, and returns it."""
        if not self.enabled:
            raise HubError("This hub's config has `dashboard: false`.")
        await portal.in_thread(import_module, "requisite_hub.serving.dashboard.private")  # Calls go on meanwhile.
        from requisite_hub.serving.dashboard.private import PrivatePort

        port = PrivatePort(self._backstage, token)
        self._private_ports.add(port)
        port.serving.add_done_callback(lambda _: self._private_ports.discard(port))
        return port.number

    def _apply(self) -> None:
        if self._secret is None:
            return
        from requisite_hub.telemetry.metrics import Metrics

        wants_metrics = self._environment.config.settings.metrics
        if wants_metrics and not self._metrics:
            self._metrics = Metrics(self._environment.events, self._calls, self._is_tool)
        elif self._metrics and not wants_metrics:
            self._metrics.close()
            self._metrics = None
        self._secret.configure(self.configured_secret)
        if self._running and self.enabled and self.configured_secret is None and not self._told:
            self._told = True
            _tell(f"The dashboard's secret, for approving calls, is {self._secret.text}")

    def _is_tool(self, name: str) -> bool:
        return name in self._guard.namespace.table(CallContext(LOCAL)).entries

    def _tell_address(self, event: Event) -> None:
        self._listening = True
        if self.enabled:
            _tell(f"The dashboard is at {event.data['url']}/")
        if path := self._telemetry.audit_path:
            _tell(redact(f"The audit log is {path}"))

    @cached_property
    def _backstage(self) -> Backstage:
        return Backstage(
            environment=self._environment,
            guard=self._guard,
            approvals=self._approvals,
            client=self._runner.client,
            calls=self._calls,
            watchers=self._watchers,
            context=self._callers.context,
            report=self._status.report,
            outages=self._status.outages,
            runs=self._runs,
            metrics=self._metrics_page,
        )

    def _runs(self, context: CallContext) -> RunsHandle | None:
        """A hub that can have no runs does not open its store to look. An approval by someone else is held in one."""
        runner = self._runner
        holds_approvals = any(profile.approved_by for profile in self._callers.profiles.values())
        if not (runner.runnables("agent") or runner.runnables("workflow") or holds_approvals):
            return None
        return RunsHandle(runner.runs, Binding(runner, lambda: context))

    def _metrics_page(self) -> bytes | None:
        if self._metrics is None:
            return None
        servers = {name: server.is_up for name, server in self._guard.namespace.pool.servers.items()}
        return self._metrics.page(servers, len(self._approvals.waiting), self._telemetry.exporters)


def _tell(line: str) -> None:
    print(line, file=sys.stderr, flush=True)
