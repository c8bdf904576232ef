"""A real model, served by llama.cpp, calls a tool through the hub. docs/models.md says how to opt in."""

import contextlib
import os

import httpx2
import pytest

from tests.support.hubs import free_port, running, until
from tests.support.model_servers import provider

MODEL = os.environ.get("REQUISITE_HUB_LOCAL_MODEL")
pytestmark = [pytest.mark.slow, pytest.mark.timeout(900)]


@pytest.fixture(scope="module")
def llama():
    url = f"http://127.0.0.1:{(port := free_port())}"

    def loaded():
        with contextlib.suppress(httpx2.TransportError):
            return httpx2.get(f"{url}/health", trust_env=False).is_success

    options = ["-t", 1, "-tb", 1, "-c", 2048, "-np", 1, "--temp", 0, "--jinja", "--no-webui", "--offline"]
    with running(["llama-server", "-m", MODEL, "--host", "127.0.0.1", "--port", port, *options]):
        until(loaded, 300)
        yield url


@pytest.mark.parametrize(
    ("wire", "streamed"), [("chat", False), ("responses", True), ("anthropic", True), ("chat", True)]
)
def test_a_real_model_answers_from_a_tool(make_hub, llama, wire, streamed):
    agent = {"model": "local:smollm2", "requires": ["get_weather"], "max_tokens": 60, "max_iterations": 3}
    hub, asked = make_hub(providers={"local": provider(llama, wire)}, agents={"scout": agent}), []

    @hub.add
    def get_weather(city: str) -> str:
        """Get the current weather for a city."""
        asked.append(city)
        return "17 degrees and foggy"

    scout, question = hub.agents["scout"], "What is the weather in Paris?"
    result = list(scout.events(question))[-1].result if streamed else scout.run(question)
    assert asked == ["Paris"], result.content
    assert "17" in result.content
    assert result.usage.output_tokens > 0
