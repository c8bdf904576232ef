"""OpenTelemetry spans for calls, runs and model steps. Imported only once there is a tracer."""

import importlib
from contextvars import ContextVar
from typing import Any

from opentelemetry import context as otel
from opentelemetry import trace
from opentelemetry.trace import Span, SpanKind, StatusCode
from opentelemetry.trace.propagation.tracecontext import TraceContextTextMapPropagator

from requisite_hub._runtime.codec import Json
from requisite_hub._runtime.redaction import redact
from requisite_hub._runtime.version import __version__
from requisite_hub.core.context import CallContext
from requisite_hub.core.events import Event, Events
from requisite_hub.core.results import Result
from requisite_hub.core.tools import Toolset
from requisite_hub.errors import needing_extra
from requisite_hub.telemetry.exporter import off_loop
from requisite_hub.telemetry.observed import outcome_of, outcome_of_error, shortened, source_of

_W3C = TraceContextTextMapPropagator()
_called_from = ContextVar[str | None]("called_from", default=None)
"""The run that made the call whose span is current."""


def applications_provider() -> trace.TracerProvider | None:
    provider = trace.get_tracer_provider()
    return None if isinstance(provider, trace.ProxyTracerProvider | trace.NoOpTracerProvider) else provider


def check_exporter() -> None:
    with needing_extra("this", "otel"):
        importlib.import_module("opentelemetry.exporter.otlp.proto.http.trace_exporter")


def exporting_provider(endpoint: str | None, headers: dict[str, str], service: str) -> Any:
    """One of the hub's own, which sends spans in batches from a thread."""
    from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter
    from opentelemetry.sdk.resources import Resource
    from opentelemetry.sdk.trace import TracerProvider
    from opentelemetry.sdk.trace.export import BatchSpanProcessor

    url = endpoint and f"{endpoint.rstrip('/').removesuffix('/v1/traces')}/v1/traces"
    resource = Resource.create({"service.name": service, "service.version": __version__})
    provider = TracerProvider(resource=resource, shutdown_on_exit=False)
    provider.add_span_processor(BatchSpanProcessor(OTLPSpanExporter(url, headers=headers or None, timeout=5)))
    return provider


async def shut_down(provider: Any) -> None:
    """Send the spans that it still holds."""
    await off_loop(provider.shutdown)


def _attributes(**values: Any) -> dict[str, Any]:
    """`__` in a name stands for a dot."""
    known = {name.replace("__", "."): value for name, value in values.items() if value is not None}
    return {name: redact(value) if isinstance(value, str) else value for name, value in known.items()}


def _end(span: Span, outcome: str, **attributes: Any) -> None:
    """An error's text is left out, as it may quote the arguments."""
    span.set_attributes(_attributes(requisite_hub__outcome=outcome, **attributes))
    if outcome not in ("ok", "done", "pending", "paused"):
        span.set_attributes(_attributes(error__type=outcome))
        span.set_status(StatusCode.ERROR)
    span.end()


class Tracing:
    def __init__(self, provider: trace.TracerProvider, events: Events) -> None:
        self.provider = provider
        self._tracer = provider.get_tracer("requisite-hub", __version__)
        self._runs: dict[str, Span] = {}
        # A subscriber is called by the task that emits, so the current span there is that task's.
        self._ends = [
            events.subscribe(self._start_run, "run_started"),
            events.subscribe(self._end_run, "run_ended"),
            events.subscribe(self._add_step, "step"),
            events.subscribe(self._add_failover, "failover"),
        ]

    def close(self) -> None:
        for end in self._ends:
            end()

    def _within(self, run: str | None) -> otel.Context | None:
        """The parent for something that a run does. None is the current span."""
        if run in self._runs and _called_from.get() != run:
            return trace.set_span_in_context(self._runs[run])
        return None

    async def call(self, inner: Toolset, name: str, arguments: Json, context: CallContext) -> Result:
        relay, run = context.relay or {}, context.run and context.run.id
        meta = relay.get("_meta") or {}
        sent = {key: meta[key] for key in _W3C.fields if isinstance(meta.get(key), str)}
        span = self._tracer.start_span(
            f"tools/call {shortened(name)}",
            _W3C.extract(sent, otel.get_current()) if run is None else self._within(run),
            SpanKind.SERVER if context.direct else SpanKind.INTERNAL,
            _attributes(
                mcp__method__name="tools/call",
                gen_ai__operation__name="execute_tool",
                gen_ai__tool__name=shortened(name),
                gen_ai__tool__call__id=context.call_id,
                enduser__id=context.caller.id,
            ),
        )
        current, caller = otel.attach(trace.set_span_in_context(span)), _called_from.set(run)
        onward = {key: value for key, value in meta.items() if key not in _W3C.fields}
        _W3C.inject(onward)
        source, outcome = None, "error"
        try:
            result = await inner.call(name, arguments, context.but(relay={**relay, "_meta": onward}))
            source, outcome = source_of(result), outcome_of(result)
            return result
        except BaseException as error:
            outcome = outcome_of_error(error)
            raise
        finally:
            _end(span, outcome, requisite_hub__source=source)
            _called_from.reset(caller)
            otel.detach(current)

    def _start_run(self, event: Event) -> None:
        data = event.data
        operation = "invoke_workflow" if data.get("kind") == "workflow" else "invoke_agent"
        attributes = _attributes(
            gen_ai__operation__name=operation,
            gen_ai__agent__name=data["name"],
            requisite_hub__run=data["run"],
            enduser__id=data["caller"],
        )
        parent = self._within(data.get("parent"))
        self._runs[data["run"]] = self._tracer.start_span(f"{operation} {data['name']}", parent, attributes=attributes)

    def _end_run(self, event: Event) -> None:
        if span := self._runs.pop(event.data["run"], None):
            _end(span, event.data["status"], requisite_hub__cost_usd=event.data.get("cost_usd"))

    def _add_step(self, event: Event) -> None:
        data = event.data
        if data["step"] == "tool":  # A tool's call has its own span.
            return
        model, usage = data["step"] == "model", data.get("usage") or {}
        span = self._tracer.start_span(
            redact(f"{'chat' if model else data['step']} {data['name']}"),
            self._within(data["run"]),
            SpanKind.CLIENT if model else SpanKind.INTERNAL,
            start_time=int((event.time - data["seconds"]) * 1e9),
        )
        _end(
            span,
            "error" if data.get("error") else "ok",
            gen_ai__operation__name="chat" if model else None,
            gen_ai__request__model=data["name"] if model else None,
            gen_ai__response__model=data.get("source") if model else None,
            gen_ai__usage__input_tokens=usage.get("input_tokens"),
            gen_ai__usage__output_tokens=usage.get("output_tokens"),
            requisite_hub__cost_usd=data.get("cost_usd"),
        )

    def _add_failover(self, event: Event) -> None:
        trace.get_current_span().add_event("failover", _attributes(requisite_hub__source=event.data["source"]))
