"""The span of a model's call that fails."""

import pytest
from opentelemetry import trace
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import SimpleSpanProcessor
from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter

from requisite_hub import Agent, Hub
from requisite_hub.models.errors import RateLimitError
from tests.support.model_servers import Failure


def test_it_has_the_errors_class_and_not_its_words(preset, host, monkeypatch):
    exporter, provider = InMemorySpanExporter(), TracerProvider()
    provider.add_span_processor(SimpleSpanProcessor(exporter))
    monkeypatch.setattr(trace, "get_tracer_provider", lambda: provider)  # The real one can be set only once.
    host.will(Failure(429, "private words"))
    with Hub() as hub, pytest.raises(RateLimitError):
        hub.add(Agent("a", model=preset("xai:m").model)).run("Go")
    spans = {span.name: span for span in exporter.get_finished_spans()}
    assert spans["chat m"].attributes["error.type"] == "RateLimitError"
    assert not [span for span in spans.values() if "private" in span.to_json()]
