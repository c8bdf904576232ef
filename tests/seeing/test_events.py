import asyncio
import threading

import pytest

from requisite_hub import Agent
from requisite_hub.core.events import BACKLOG
from requisite_hub.testing import ScriptedModel, call
from tests.support.hubs import server, until


def test_one_stream_has_calls_failovers_health_steps_and_final_messages(make_hub):
    servers = {"a": server("a"), "b": server("b")}
    hub = make_hub(mcpServers=servers, capabilities={"weather": {"sources": ["a.echo", "b.echo"], "on_error": "next"}})
    model = ScriptedModel(call("weather", text="rain", then="refuse", at="a"), "It says {result}")
    agent = hub.add(Agent("scout", model=model).requires("weather"))
    with hub.events.stream() as stream:
        until(lambda: {facts["state"] for facts in hub.status()["servers"].values()} == {"ready"})
        agent.run("Oslo?")
    events = list(stream)

    def of(kind, *keys):
        return [tuple(event.data[key] for key in keys) for event in events if event.kind == kind]

    assert ("a", "ready") in of("server", "server", "state")
    assert of("failover", "tool", "source") == [("weather", "a.echo")]
    assert of("call", "tool", "source", "outcome") == [("weather", "b.echo", "ok")]
    assert of("step", "step") == [("model",), ("tool",), ("model",)]
    assert of("message", "name", "content") == [("scout", "It says rain")]


def test_only_a_subscriber_that_asks_gets_arguments(make_hub):
    hub, plain, whole = make_hub(mcpServers={"a": server("a")}), [], []
    hub.events.subscribe(lambda event: 1 / 0)
    hub.events.subscribe(plain.append, "call")
    end = hub.events.subscribe(whole.append, "call", arguments=True)
    assert hub.requires().call("a_echo", text="x").text == "x"
    end()
    hub.requires().call("a_echo", text="y")
    assert [event.data["arguments"] for event in whole] == [{"text": "x"}]
    assert ["arguments" in event.data for event in plain] == [False, False]


@pytest.mark.anyio
async def test_async_readers(make_hub):
    hub, heard = make_hub(), []

    async def hear(event):
        heard.append(event.data["tool"])

    hub.events.subscribe(hear, "call")
    with hub.events.stream("call") as stream:
        reading = asyncio.ensure_future(anext(stream))
        await hub.requires().acall("hub_status")
        assert (await reading).data["tool"] == "hub_status"
    assert [event async for event in stream] == []
    assert until(lambda: heard) == ["hub_status"]


def test_closing_a_stream_frees_its_reader(make_hub):
    stream = make_hub().events.stream()
    (reader := threading.Thread(target=list, args=[stream], daemon=True)).start()
    stream.close()
    reader.join(20)
    assert not reader.is_alive()


def test_a_reader_that_falls_behind_loses_the_oldest(make_hub):
    events = make_hub().events
    with events.stream("tick") as stream:
        for number in range(BACKLOG + 5):
            events.emit("tick", number=number)
    assert (stream.dropped, next(stream).data) == (5, {"number": 5})


def test_a_call_over_a_limit_has_the_outcome_limited(make_hub):
    hub = make_hub(mcpServers={"a": server("a")}, quotas={"capabilities": {"a": 1}})
    with hub.events.stream() as stream:
        hub.requires().call("a_echo", text="first")
        hub.requires().call("a_echo", text="second")
    assert [event.data["outcome"] for event in stream if event.kind == "call"] == ["ok", "limited"]
