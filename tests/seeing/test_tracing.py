"""Spans travel by OTLP to a collector on loopback."""

import json
import subprocess
import sys
from http.server import BaseHTTPRequestHandler

import pytest

from requisite_hub import Agent
from requisite_hub.testing import ScriptedModel, call
from tests.support import loopback
from tests.support.hubs import server, write_config
from tests.support.model_servers import model_server
from tests.support.raw import raw_host

TRACE, HOST_SPAN = "4bf92f3577b34da6a3ce929d0e0e4736", "00f067aa0ba902b7"
MODULE = """
from requisite_hub import Agent, Workflow
from requisite_hub.testing import ScriptedModel, call

def setup(hub):
    scout = Agent("scout", model=ScriptedModel(call("a_request"), "{result}")).requires("a")
    hub.add(Workflow("trip", durable=DURABLE).sequential().add(scout))
"""


@pytest.fixture
def collector():
    from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            batch = ExportTraceServiceRequest.FromString(self.rfile.read(int(self.headers["content-length"])))
            if self.path == "/v1/traces":
                listener.spans += [s for r in batch.resource_spans for scope in r.scope_spans for s in scope.spans]
            self.send_response(200)
            self.end_headers()

    with loopback.serving(Handler) as listener:
        listener.spans = []
        yield listener


def lineage(spans, span_id):
    """The names from a span up to its root, and then the id of that root's parent."""
    span = next((span for span in spans if span.span_id.hex() == span_id), None)
    return [span.name, *lineage(spans, span.parent_span_id.hex())] if span else [span_id]


def traced_call(host, tool, traceparent, /, **arguments):
    message = host.message("tools/call", name=tool, arguments=arguments)
    message["params"].setdefault("_meta", {})["traceparent"] = traceparent
    return json.loads(host.exchange(message)["result"]["content"][0]["text"])["_meta"]["traceparent"]


@pytest.mark.slow
@pytest.mark.parametrize(("transport", "new", "durable"), [("http", True, False), ("stdio", False, True)])
def test_one_trace_joins_host_hub_agent_model_and_server(tmp_path, collector, transport, new, durable):
    (tmp_path / "team.py").write_text(MODULE.replace("DURABLE", str(durable)))
    config = {"mcpServers": {"a": server("a")}, "modules": "team.py", "tracing": {"endpoint": collector.url}}
    with raw_host(write_config(tmp_path, **config), transport, new=new) as host:
        at_server = traced_call(host, "trip", f"00-{TRACE}-{HOST_SPAN}-01", prompt="private words")
    spans = collector.spans
    _, trace, parent, _ = at_server.split("-")
    assert {span.trace_id.hex() for span in spans} == {trace} == {TRACE}
    above = ["invoke_agent scout", "invoke_workflow trip", "tools/call trip", HOST_SPAN]
    assert lineage(spans, parent) == ["tools/call request", "tools/call a_request", *above]
    assert [lineage(spans, span.span_id.hex())[1:] for span in spans if span.name.startswith("chat")] == [above] * 2
    assert "private words" not in str(spans)


def test_without_a_tracer_the_context_passes_through_untouched(tmp_path):
    with raw_host(write_config(tmp_path, mcpServers={"a": server("a")})) as host:
        assert traced_call(host, "a_request", f"00-{TRACE}-{HOST_SPAN}-01") == f"00-{TRACE}-{HOST_SPAN}-01"


def test_a_call_through_the_search_tools_stays_in_the_trace(tmp_path, collector):
    config = {"mcpServers": {"a": server("a")}, "profiles": {"small": {"search": True}}}
    path = write_config(tmp_path, tracing={"endpoint": collector.url}, **config)
    with raw_host(path, "stdio", "--profile", "small") as host:
        at_server = traced_call(host, "hub_read", f"00-{TRACE}-{HOST_SPAN}-01", name="a_request", arguments={})
    assert lineage(collector.spans, at_server.split("-")[2]) == [
        "tools/call request",
        "tools/call a_request",
        HOST_SPAN,
    ]


def test_failures_show_in_the_trace(make_hub, collector):
    config = {
        "mcpServers": {"a": server("a"), "b": server("b")},
        "capabilities": {"weather": {"sources": ["a.echo", "b.echo"], "on_error": "next"}},
        "tracing": {"endpoint": collector.url},
    }
    with make_hub(**config) as hub:
        hub.add(Agent("scout", model=ScriptedModel(call("weather", then="refuse", at="a"))).requires("weather"))
        assert hub.requires().call("scout", prompt="The script is too short for this.").is_error
    failed = [span.name.split()[0] for span in collector.spans if span.status.code == span.status.STATUS_CODE_ERROR]
    assert failed[-3:] == ["chat", "invoke_agent", "tools/call"]
    [weather] = [span for span in collector.spans if span.name == "tools/call weather"]
    assert [event.attributes[0].value.string_value for event in weather.events] == ["a.echo"]


def facts(span):
    return {item.key: item.value.string_value or item.value.int_value for item in span.attributes}


def test_spans_follow_the_conventions(tmp_path, collector):
    with model_server() as models:
        config = {
            "mcpServers": {"a": server("a")},
            "providers": {"mistral": models.provider("chat")},
            "agents": {"scout": {"model": ["mistral:small:1", "mistral:large"]}},
            "tracing": {"endpoint": collector.url},
        }
        with raw_host(write_config(tmp_path, **config)) as host:
            failing = host.message("tools/call", name="a_echo", arguments={"then": "fail"})
            assert host.exchange(failing)["result"]["isError"]
            host.exchange(host.message("tools/call", name="scout", arguments={"prompt": "Hi"}))
            missing = host.exchange(host.message("resources/read", uri="note://none?private=words"))
    spans = {span.name: span for span in collector.spans}
    served, sent, chat = spans["tools/call a_echo"], spans["tools/call echo"], spans["chat small:1"]
    assert (served.kind, sent.kind) == (served.SPAN_KIND_SERVER, served.SPAN_KIND_CLIENT)
    assert (facts(served)["error.type"], facts(served)["jsonrpc.request.id"]) == ("tool_error", str(failing["id"]))
    assert (sent.parent_span_id, facts(sent)["requisite_hub.server"]) == (served.span_id, "a")
    wanted = {"provider.name": "mistral_ai", "request.model": "small:1", "usage.cache_read.input_tokens": 40}
    assert {key: facts(chat)[f"gen_ai.{key}"] for key in wanted} == wanted
    read = facts(spans["resources/read"])
    assert (read["mcp.resource.uri"], read["error.type"]) == ("note://none", str(missing["error"]["code"]))


def test_an_applications_own_tracer_needs_no_config():
    script = """
from opentelemetry import trace
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import SimpleSpanProcessor
from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter
from requisite_hub import Hub

provider, exporter = TracerProvider(), InMemorySpanExporter()
provider.add_span_processor(SimpleSpanProcessor(exporter))
trace.set_tracer_provider(provider)
with trace.get_tracer("app").start_as_current_span("request"):
    Hub().requires().call("hub_status")
call, request = exporter.get_finished_spans()
print(call.name, call.parent.span_id == request.context.span_id)
"""
    assert subprocess.check_output([sys.executable, "-c", script], text=True) == "tools/call hub_status True\n"
