"""OpenTelemetry spans for calls, runs and model steps. Imported only once there is a tracer."""

import importlib
from collections.abc import Awaitable, Callable
from contextvars import ContextVar
from typing import Any

from opentelemetry import context as otel
from opentelemetry import trace
from opentelemetry.trace import Span, SpanKind, StatusCode
from opentelemetry.trace.propagation.tracecontext import TraceContextTextMapPropagator

from requisite_hub._runtime.arguments import Arguments
from requisite_hub._runtime.codec import Json
from requisite_hub._runtime.redaction import redact
from requisite_hub._runtime.version import __version__
from requisite_hub.core.context import CallContext
from requisite_hub.core.events import Event, Events
from requisite_hub.core.results import Result
from requisite_hub.core.tools import Toolset
from requisite_hub.errors import ProtocolError, needing_extra
from requisite_hub.telemetry.exporter import off_loop
from requisite_hub.telemetry.outcomes import outcome_of, outcome_of_error, shortened, source_of

Send = Callable[[CallContext], Awaitable[Result]]
_PROVIDERS = {
    # Where the conventions have a name of their own for a preset.
    "azure": "azure.ai.openai",
    "bedrock": "aws.bedrock",
    "bedrock-anthropic": "aws.bedrock",
    "gemini": "gcp.gemini",
    "mistral": "mistral_ai",
    "openai-chat": "openai",
    "vertex": "gcp.vertex_ai",
    "xai": "x_ai",
}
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


def _end(span: Span, outcome: str, error_type: str | None = None, **attributes: Any) -> None:
    """An error's text is left out, as it may quote the arguments."""
    span.set_attributes(_attributes(requisite_hub__outcome=outcome, **attributes))
    if outcome not in ("ok", "done", "pending", "paused"):
        span.set_attributes(_attributes(error__type=error_type or outcome))
        span.set_status(StatusCode.ERROR)
    span.end()


def _request(method: str, name: object) -> tuple[str, dict[str, Any]]:
    """Returns the name and the attributes that an MCP request's span has on both sides."""
    target = shortened(str(name))
    if method == "tools/call":
        facts = {"gen_ai__operation__name": "execute_tool", "gen_ai__tool__name": target}
    elif method == "prompts/get":
        facts = {"gen_ai__prompt__name": target}
    else:
        # A URI is not part of the name, which is to have few values. Its query may hold a caller's words.
        uri = target.partition("?")[0] if name else None
        return method, _attributes(mcp__method__name=method, mcp__resource__uri=uri)
    return f"{method} {target}", _attributes(mcp__method__name=method, **facts)


def _provider_and_model(name: str) -> tuple[str, str]:
    """Splits `provider:model`. A model of the application's own may have any name."""
    provider, colon, model = name.partition(":")
    if not colon:
        return "custom", name
    return _PROVIDERS.get(provider, provider), model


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

    async def call(self, inner: Toolset, name: str, arguments: Arguments, context: CallContext) -> Result:
        """Makes a call inside its span."""
        return await self._serving("tools/call", name, context, lambda within: inner.call(name, arguments, within))

    async def read(
        self, method: str, inner: Callable[[Json, CallContext], Awaitable[Result]], params: Json, context: CallContext
    ) -> Result:
        """Reads a resource or gets a prompt inside its span."""
        name = params.get("name" if method == "prompts/get" else "uri")
        return await self._serving(method, name, context, lambda within: inner(params, within))

    async def _serving(self, method: str, name: object, context: CallContext, send: Send) -> Result:
        run = context.run and context.run.id
        if run is None:
            meta = (context.relay or {}).get("_meta") or {}
            sent = {key: meta[key] for key in _W3C.fields if isinstance(meta.get(key), str)}
            parent: otel.Context | None = _W3C.extract(sent, otel.get_current())
        else:
            parent = self._within(run)
        # The host's request for `hub_call` is that of the call inside it.
        from_host = run is None and context.request_id is not None
        title, attributes = _request(method, name)
        attributes |= _attributes(
            jsonrpc__request__id=shortened(str(context.request_id)) if from_host else None,
            gen_ai__tool__call__id=context.call_id,
            enduser__id=context.caller.id,
        )
        kind = SpanKind.SERVER if context.direct else SpanKind.INTERNAL
        span = self._tracer.start_span(title, parent, kind, attributes)
        caller = _called_from.set(run)
        try:
            return await self._inside(span, context, send, self._sending)
        finally:
            _called_from.reset(caller)

    async def _sending(self, server: str, method: str, params: Json, context: CallContext, send: Send) -> Result:
        """Makes a request to a server inside a client span."""
        title, attributes = _request(method, params.get("name") or params.get("uri"))
        attributes |= _attributes(requisite_hub__server=server)
        return await self._inside(
            self._tracer.start_span(title, None, SpanKind.CLIENT, attributes), context, send, None
        )

    async def _inside(self, span: Span, context: CallContext, send: Send, traced: Any) -> Result:
        """Sends with the span as the current one and as the server's parent, and then ends it."""
        current = otel.attach(trace.set_span_in_context(span))
        relay = context.relay or {}
        onward = {key: value for key, value in (relay.get("_meta") or {}).items() if key not in _W3C.fields}
        _W3C.inject(onward)
        try:
            result = await send(context.but(relay={**relay, "_meta": onward}, traced=traced))
        except ProtocolError as error:
            code = str(error.code)
            _end(span, outcome_of_error(error), code, rpc__response__status_code=code)
            raise
        except BaseException as error:
            _end(span, outcome_of_error(error), type(error).__name__)
            raise
        else:
            _end(span, outcome_of(result), "tool_error", requisite_hub__source=source_of(result))
            return result
        finally:
            otel.detach(current)

    def _start_run(self, event: Event) -> None:
        data = event.data
        operation = "invoke_workflow" if data.get("kind") == "workflow" else "invoke_agent"
        attributes = _attributes(
            gen_ai__operation__name=operation,
            gen_ai__agent__name=data["name"] if operation == "invoke_agent" else None,
            gen_ai__workflow__name=data["name"] if operation == "invoke_workflow" else None,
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
        facts: dict[str, Any] = {"requisite_hub__cost_usd": data.get("cost_usd")}
        title = f"{data['step']} {data['name']}"
        kind = SpanKind.INTERNAL
        if data["step"] == "model":
            # Of a list of models, it is the one that answered, or else the first.
            provider, model = _provider_and_model(data.get("source") or data["name"].partition(", ")[0])
            usage = data.get("usage") or {}
            operation = "embeddings" if data["name"] == "embeddings" else "chat"
            title = f"{operation} {model}"
            kind = SpanKind.CLIENT
            facts.update(
                gen_ai__operation__name=operation,
                gen_ai__provider__name=provider,
                gen_ai__request__model=model,
                gen_ai__response__model=model if data.get("source") else None,
                gen_ai__usage__input_tokens=usage.get("input_tokens"),
                gen_ai__usage__output_tokens=usage.get("output_tokens"),
                gen_ai__usage__cache_read__input_tokens=usage.get("cache_read_tokens"),
                gen_ai__usage__cache_creation__input_tokens=usage.get("cache_write_tokens"),
                gen_ai__usage__reasoning__output_tokens=usage.get("reasoning_tokens"),
            )
        started = int((event.time - data["seconds"]) * 1e9)
        span = self._tracer.start_span(
            redact(title), self._within(data["run"]), kind, _attributes(**facts), start_time=started
        )
        if data.get("error"):
            _end(span, "error", data["error"] if data["error"].isidentifier() else "_OTHER")  # A class, never a text.
        else:
            _end(span, "ok")

    def _add_failover(self, event: Event) -> None:
        trace.get_current_span().add_event("failover", _attributes(requisite_hub__source=event.data["source"]))
