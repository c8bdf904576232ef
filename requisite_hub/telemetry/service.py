"""Keeps the audit log, the publishers and the tracer in step with the config."""

import asyncio
import sys
from pathlib import Path
from typing import TYPE_CHECKING, Any, cast

from requisite_hub._runtime import portal
from requisite_hub._runtime.redaction import log
from requisite_hub.config.loading import Config
from requisite_hub.config.observing import AuditSettings
from requisite_hub.config.section import Where
from requisite_hub.config.variables import Unset, expand
from requisite_hub.errors import ConfigError
from requisite_hub.policy.guard import WriteAhead
from requisite_hub.upstream.environment import Environment

if TYPE_CHECKING:
    from requisite_hub.telemetry.audit import AuditFile
    from requisite_hub.telemetry.exporter import Exporter, Sink
    from requisite_hub.telemetry.tracing import Tracing

Outlet = tuple["Sink", tuple[str, ...], bool]
"""Where events go, which kinds, and whether with arguments."""


class Telemetry:
    """`configure` only checks. Things are set going by `_apply`, while the hub runs."""

    def __init__(self, environment: Environment) -> None:
        self.tracing: Tracing | None = None
        self.ahead = WriteAhead()
        self._environment = environment
        self._running = False
        self._authenticated = False
        self._publishers: dict[str, Outlet] = {}
        self._exporters: dict[str, Exporter] = {}
        self._closing: set[asyncio.Future[None]] = set()
        self._export: tuple[str | None, dict[str, str], str] | None = None
        self._exporting: tuple[object, Any] = None, None
        self._unset: set[str] = set()

    @property
    def exporters(self) -> "list[Exporter]":
        return list(self._exporters.values())

    def serve_http(self, *, authenticated: bool) -> None:
        """A hub that asks its callers who they are keeps an audit log by default."""
        self._authenticated |= authenticated
        self._apply()

    def configure(self, config: Config) -> None:
        settings = config.settings
        while self._unset:
            self._environment.problems.pop(self._unset.pop(), None)
        self._publishers = {}
        for number, publisher in enumerate(settings.events):
            from requisite_hub.telemetry.publishers import broker

            if filled := self.filled(config, ("events", number), [publisher.url, publisher.options]):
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
            if filled := self.filled(config, ("tracing",), [tracing.endpoint, tracing.headers]):
                service = tracing.service or config.variables.get("OTEL_SERVICE_NAME", "requisite-hub")
                self._export = filled[0], filled[1], service
        self._apply()

    def filled(self, config: Config, where: Where, value: object) -> Any:
        """None if a variable is unset, which costs only what uses it."""
        try:
            return expand(value, config.variables, str(where[-1]))
        except Unset as error:
            topic = f"setting {'.'.join(map(str, where))}"
            self._environment.problems[topic] = f"The {topic} is not in force: {error}"
            self._unset.add(topic)
            log.warning("%s", self._environment.problems[topic])
            return None

    def start(self) -> None:
        self._running = True
        self._apply()

    async def stop(self) -> None:
        self._running = False
        self._apply()
        await asyncio.gather(*self._closing)

    def _apply(self) -> None:
        self._apply_exporters()
        self._apply_tracing()

    def _finish_later(self, work: "asyncio.Future[None]") -> None:
        self._closing.add(work)
        work.add_done_callback(self._closing.discard)

    @property
    def _audit_settings(self) -> AuditSettings:
        settings = self._environment.config.settings
        authenticated = self._authenticated or bool(settings.auth and settings.auth.admits)
        return settings.audit or AuditSettings(enabled=authenticated)

    @property
    def audit_path(self) -> Path | None:
        """Where the audit log is, if there is one."""
        config = self._environment.config
        settings = self._audit_settings
        if not settings.enabled:
            return None
        return config.resolve(settings.path) if settings.path else config.state / "audit.jsonl"

    def _audit(self) -> dict[str, Outlet]:
        if (path := self.audit_path) is None:
            return {}
        from requisite_hub.telemetry.audit import KINDS, AuditFile

        arguments = self._audit_settings.arguments
        return {f"audit {arguments} {path}": (AuditFile(path, arguments=arguments), KINDS, arguments)}

    def _apply_exporters(self) -> None:
        audit = self._audit() if self._running else {}
        wanted = audit | self._publishers if self._running else {}
        for key in self._exporters.keys() - wanted.keys():
            self._finish_later(self._exporters.pop(key).close())
        for key in wanted.keys() - self._exporters.keys():
            from requisite_hub.telemetry.exporter import Exporter

            sink, kinds, arguments = wanted[key]
            self._exporters[key] = Exporter(
                sink, self._environment.events, kinds, self._environment.problems, arguments=arguments
            )
        self.ahead.record = None
        for key in audit:
            self.ahead.record = cast("AuditFile", self._exporters[key].sink).record

    def _apply_tracing(self) -> None:
        export = self._export if self._running else None
        before, provider = self._exporting
        if export != before:
            from requisite_hub.telemetry.tracing import exporting_provider, shut_down

            if provider:
                self._finish_later(portal.spawn(shut_down(provider)))
            provider = exporting_provider(*export) if export else None
            self._exporting = export, provider
        # An application that has set up a tracer has loaded the library, so nobody else pays for looking.
        if self._running and self._environment.config.settings.tracing is None and "opentelemetry.trace" in sys.modules:
            from requisite_hub.telemetry.tracing import applications_provider

            provider = applications_provider()
        if (tracing := self.tracing) and tracing.provider is not provider:
            tracing.close()
            self.tracing = None
        if provider and not self.tracing:
            from requisite_hub.telemetry.tracing import Tracing

            self.tracing = Tracing(provider, self._environment.events)
