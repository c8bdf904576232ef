"""Requests after the first, which reuse its address and headers, and hosts that pay no heed to a choice."""

import json

import pytest

from requisite_hub import AI, Agent, Message
from requisite_hub.models.errors import AuthenticationError
from tests.support.model_servers import Failure, Reply


def lasting(seen):
    headers = {name: value for name, value in seen.headers.items() if not name.startswith("x-stainless-")}
    return seen.path, headers | {"content-length": None}


# A local host's key is any word, which may also be part of another header.
@pytest.mark.parametrize("key", ["key-of-the-test", "1", "json"])
@pytest.mark.parametrize("first_fails", [False, True])
def test_every_request_has_the_key_and_headers_of_the_first(make_ai, host, key, first_fails):
    ai = make_ai(api_key=key, headers={"X-Team": "tools", "Api-Key": "of-a-gateway", "Cookie": "gate=open"})
    host.will(*[Failure(503)] * first_fails, "One", Failure(429), "Two", Failure(401))
    assert (ai.chat("Hi"), "".join(ai.stream("A longer question"))) == ("One", "Two")
    with pytest.raises(AuthenticationError):
        ai.chat("Hi")
    assert ai.chat("Ho") == "Heard: Ho"
    assert [lasting(seen) for seen in host.seen] == [lasting(host.seen[0])] * (5 + first_fails)


def test_a_call_that_was_forbidden_is_not_run_though_the_host_lets_it_through(ai, host):
    made = []

    def send() -> None:
        made.append("sent")

    host.will(Reply(calls=[("send", {})]), "Done", Reply(calls=[("send", {})]), "Done")
    assert Agent("a", model=ai.model, tools=[send], tool_choice="none").run("Go").tool_calls_executed == []
    assert ai.chat("Go", tools=[send], tool_choice="none", max_turns=3) == "Done"
    assert made == []


@pytest.mark.parametrize("name", ["ollama:m", "cohere:m"])
def test_a_host_without_that_choice_is_offered_no_tools(preset, host, name):
    preset(name).chat("Hi", tools=[{"name": "send"}], tool_choice="none")
    assert not host.last.keys() & {"tools", "tool_choice"}


def test_a_host_that_refuses_that_choice_is_asked_again_without_tools(host):
    host.will(Failure(400, {"error": {"message": "Unknown field: tool_choice"}}))
    assert AI("m", **host.provider("chat")).chat("Hi", tools=[{"name": "send"}], tool_choice="none") == "Heard: Hi"
    assert not host.last.keys() & {"tools", "tool_choice"}


def test_call_ids_that_another_host_repeated_are_made_distinct(preset, host):
    turn = [
        {"role": "assistant", "tool_calls": [{"id": "call_0", "function": {"name": "send", "arguments": "{}"}}]},
        Message.tool("call_0", "sent"),
    ]
    history = [Message.user("Go"), *turn, *turn]
    preset("deepseek:m").chat(history)
    assert json.dumps(host.last).count('"call_0-2"') == 2
    host.will(Failure(400, {"error": {"message": "Duplicate value for 'tool_call_id' of call_0 in message[4]"}}))
    preset("together:m").chat(history)
    assert json.dumps(host.last).count('"call_0-2"') == 2
