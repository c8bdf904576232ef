"""Wires in what watches the hub: the audit log, publishers, traces, metrics and the dashboard."""

import asyncio
import sys
from dataclasses import replace
from typing import TYPE_CHECKING, Any

from requisite_hub._runtime import portal
from requisite_hub._runtime.redaction import log, redact
from requisite_hub.config.loading import Config
from requisite_hub.config.observing import AuditSettings
from requisite_hub.config.section import Where
from requisite_hub.config.variables import Unset, expand
from requisite_hub.core.context import LOCAL, CallContext
from requisite_hub.core.events import Event
from requisite_hub.core.runs import Binding
from requisite_hub.core.tools import Toolset
from requisite_hub.errors import ConfigError
from requisite_hub.hub.part import Part
from requisite_hub.hub.status import Status
from requisite_hub.telemetry.observed import Observed, ObservedRead
from requisite_hub.upstream.external import ExternalServer
from requisite_hub.upstream.server import Server

if TYPE_CHECKING:
    from starlette.types import ASGIApp, Receive, Scope, Send

    from requisite_hub.hub.engine import Engine
    from requisite_hub.serving.application import Application
    from requisite_hub.serving.dashboard.board import Board, RunRecords
    from requisite_hub.telemetry.exporter import Exporter, Sink
    from requisite_hub.telemetry.metrics import Metrics

SHORTEST_SECRET = 16

Outlet = tuple["Sink", tuple[str, ...], bool]
"""Where events go, which kinds, and whether with arguments."""


class Observing(Part):
    """`configure` only checks. Things are set going by `_apply`, while the hub runs."""

    def __init__(self, engine: "Engine") -> None:
        super().__init__(engine)
        self._running = self._told = False
        self._applications: list[Application] = []
        self._publishers: dict[str, Outlet] = {}
        self._exporters: dict[str, Exporter] = {}
        self._closing: set[asyncio.Future[None]] = set()
        self._metrics: Metrics | None = None
        self._board: Board | None = None
        self._secret: str | None = None
        self._export: tuple[str | None, dict[str, str], str] | None = None
        self._exporting: tuple[object, Any] = None, None
        self._unset: set[str] = set()

    def wrap(self, toolset: Toolset) -> Toolset:
        self._observed = Observed(toolset, self.engine.events)
        return self._observed

    def configure(self, config: Config) -> None:
        settings = config.settings
        while self._unset:
            self.engine.problems.pop(self._unset.pop(), None)
        self._secret = self._filled(config, ("dashboard", "secret"), settings.dashboard.secret)
        if self._secret is not None and (len(self._secret) < SHORTEST_SECRET or not self._secret.isascii()):
            raise config.error(("dashboard", "secret"), f"use at least {SHORTEST_SECRET} characters, all ASCII.")
        self._publishers = {}
        for number, publisher in enumerate(settings.events):
            from requisite_hub.telemetry.publishers import broker

            if filled := self._filled(config, ("events", number), [publisher.url, publisher.options]):
                try:
                    sink = broker(filled[0], publisher.topic, filled[1], number)
                except ConfigError as error:
                    raise config.error(("events", number), str(error)) from error
                self._publishers[repr((number, publisher, filled))] = sink, tuple(publisher.kinds), publisher.arguments
        self._export = None
        if (tracing := settings.tracing) and tracing.enabled:
            from requisite_hub.telemetry.tracing import check_exporter

            try:
                check_exporter()
            except ConfigError as error:
                raise config.error(("tracing",), str(error)) from error
            if filled := self._filled(config, ("tracing",), [tracing.endpoint, tracing.headers]):
                service = tracing.service or config.variables.get("OTEL_SERVICE_NAME", "requisite-hub")
                self._export = filled[0], filled[1], service
        self._apply()

    def _filled(self, config: Config, where: Where, value: object) -> Any:
        """None if a variable is unset, which costs only what uses it."""
        try:
            return expand(value, config.variables, str(where[-1]))
        except Unset as error:
            topic = f"setting {'.'.join(map(str, where))}"
            self.engine.problems[topic] = f"The {topic} is not in force: {error}"
            self._unset.add(topic)
            log.warning("%s", self.engine.problems[topic])
            return None

    async def start(self) -> None:
        handlers = self.engine.dispatcher.handlers
        for method in handlers.keys() & {"resources/read", "prompts/get"}:
            if not isinstance(handlers[method], ObservedRead):
                handlers[method] = ObservedRead(method, handlers[method], self.engine.events)
        self._running = True
        self._apply()

    async def stop(self) -> None:
        self._running = False
        self._apply()
        await asyncio.gather(*self._closing)

    def _apply(self) -> None:
        self._apply_exporters()
        self._apply_tracing()
        if self._applications:
            self._apply_pages()

    def _finish_later(self, work: "asyncio.Future[None]") -> None:
        self._closing.add(work)
        work.add_done_callback(self._closing.discard)

    def _audit(self) -> dict[str, Outlet]:
        config, auth = self.engine.config, self.engine.config.settings.auth
        authenticated = (auth and auth.admits) or any(app.gate.identify for app in self._applications)
        settings = config.settings.audit or AuditSettings(enabled=bool(authenticated))
        if not settings.enabled:
            return {}
        from requisite_hub.telemetry.audit import KINDS, AuditFile

        path = config.resolve(settings.path) if settings.path else config.state / "audit.jsonl"
        self._audit_path = path
        return {f"audit {settings.arguments} {path}": (AuditFile(path), KINDS, settings.arguments)}

    def _apply_exporters(self) -> None:
        wanted = self._audit() | self._publishers if self._running else {}
        for key in self._exporters.keys() - wanted.keys():
            self._finish_later(self._exporters.pop(key).close())
        for key in wanted.keys() - self._exporters.keys():
            from requisite_hub.telemetry.exporter import Exporter

            sink, kinds, arguments = wanted[key]
            self._exporters[key] = Exporter(sink, self.engine.events, kinds, self.engine.problems, arguments=arguments)

    def _apply_tracing(self) -> None:
        export, (before, provider) = self._export if self._running else None, self._exporting
        if export != before:
            from requisite_hub.telemetry.tracing import exporting_provider, shut_down

            if provider:
                self._finish_later(portal.spawn(shut_down(provider)))
            self._exporting = _, provider = export, export and exporting_provider(*export)
        # An application that has set up a tracer has loaded the library, so nobody else pays for looking.
        if self._running and self.engine.config.settings.tracing is None and "opentelemetry.trace" in sys.modules:
            from requisite_hub.telemetry.tracing import applications_provider

            provider = applications_provider()
        if (tracing := self._observed.tracing) and tracing.provider is not provider:
            tracing.close()
            self._observed.tracing = None
        if provider and not self._observed.tracing:
            from requisite_hub.telemetry.tracing import Tracing

            self._observed.tracing = Tracing(provider, self.engine.events)

    def mount(self, application: "Application") -> None:
        from requisite_hub.serving.dashboard.board import Board

        if self._board is None:
            self._board = Board(self.engine.events)
            self.engine.approvals.watched = self._board.watched
            self.engine.events.subscribe(self._tell_address, "listening")
        board, pages = self._board, list["ASGIApp"]()

        async def serve(scope: "Scope", receive: "Receive", send: "Send") -> None:
            if not pages:
                pages.append(self._pages(application, board))
            await pages[0](scope, receive, send)

        application.pages = serve
        self._applications.append(application)
        self._apply()

    def _apply_pages(self) -> None:
        from requisite_hub.telemetry.metrics import Metrics

        engine, board = self.engine, self._board
        settings = engine.config.settings
        if settings.metrics and not self._metrics:
            everything = CallContext(LOCAL)
            self._metrics = Metrics(engine.events, lambda tool: tool in engine.namespace.table(everything).entries)
        elif self._metrics and not settings.metrics:
            self._metrics.close()
            self._metrics = None
        assert board is not None
        board.configure(enabled=settings.dashboard.enabled, secret=self._secret)
        if self._running and board.enabled and self._secret is None and not self._told:
            self._told = True
            _tell(f"The dashboard's secret, for approving calls, is {board.secret}")

    def _tell_address(self, event: Event) -> None:
        if self._board and self._board.enabled:
            _tell(f"The dashboard is at {event.data['url']}/")
        if self._audit():
            _tell(redact(f"The audit log is {self._audit_path}"))

    def _pages(self, application: "Application", board: "Board") -> "ASGIApp":
        from requisite_hub.serving.dashboard.board import Backstage
        from requisite_hub.serving.dashboard.pages import Pages

        engine = self.engine
        backstage = Backstage(
            engine.events,
            engine.guard,
            engine.approvals,
            engine.runner.client,
            engine.context,
            engine.part(Status).report,
            self._runs,
            self._metrics_page,
            lambda: engine.config.settings.limits.message_bytes,
        )
        return Pages(application, backstage, board)

    def _runs(self, context: CallContext) -> "RunRecords | None":
        """A hub that can run nothing does not open its store to look."""
        from requisite_hub.runs.service import RunsHandle

        runner = self.engine.runner
        if not (runner.runnables("agent") or runner.runnables("workflow")):
            return None
        # The handle shows the hub's own user everyone's runs. Whoever opens a page with no sign-in is not that user.
        visitor = context.but(caller=replace(context.caller))
        return RunsHandle(self.engine, Binding(runner, lambda: visitor))

    def _metrics_page(self) -> bytes | None:
        if self._metrics is None:
            return None
        servers = {name: _is_up(server) for name, server in self.engine.pool.servers.items()}
        return self._metrics.page(servers, len(self.engine.approvals.waiting), list(self._exporters.values()))


def _is_up(server: Server) -> bool:
    """For the team, whoever asks. A caller who lacks a server's secret or sign-in shows nothing about the server."""
    if not (server.personal and isinstance(server, ExternalServer)):
        return server.state(CallContext())[0] != "down"
    states = {link.instance.state for link in server.links.values() if not (link.unset or link.needs_sign_in)}
    return "ready" in states or "down" not in states


def _tell(line: str) -> None:
    print(line, file=sys.stderr, flush=True)
