"""The top-level keys about watching the hub."""

from typing import Annotated, Any

from pydantic import BeforeValidator, Field

from requisite_hub.config.section import Names, Section, Text


class Switch(Section):
    """Written as `true`, as `false`, or as its keys."""

    enabled: bool = True


def _switch(value: object) -> object:
    if isinstance(value, bool):
        return {"enabled": value}
    if not isinstance(value, dict | Switch):
        raise ValueError("write true, false, or keys with values.")
    return value


class AuditSettings(Switch):
    path: Text | None = None
    arguments: bool = False


class TracingSettings(Switch):
    endpoint: str | None = None
    """An OTLP/HTTP collector. Without one, the exporter's own environment variables decide."""
    headers: dict[str, Text] = {}
    service: str | None = None


class DashboardSettings(Switch):
    secret: Text | None = None
    """Without one, the hub makes its own at each start and prints it."""


class PublisherSettings(Section):
    url: str
    topic: str = Field(default="requisite-hub", pattern=r"^[A-Za-z0-9_.:-]{1,200}$")
    kinds: Names = []
    arguments: bool = False
    options: dict[str, Any] = {}
    """For the broker's client library."""


def _publishers(value: object) -> object:
    return [
        {"url": item} if isinstance(item, str) else item for item in (value if isinstance(value, list) else [value])
    ]


class ObservingKeys(Section):
    """The top-level keys about watching the hub."""

    audit: Annotated[AuditSettings | None, BeforeValidator(_switch)] = None
    """Unless it is given, it is on when authentication is."""
    metrics: bool = True
    tracing: Annotated[TracingSettings | None, BeforeValidator(_switch)] = None
    """Unless it is given, spans go to the application's tracer provider, if there is one."""
    dashboard: Annotated[DashboardSettings, BeforeValidator(_switch)] = DashboardSettings()
    events: Annotated[list[PublisherSettings], BeforeValidator(_publishers)] = []
