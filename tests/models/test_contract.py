"""What holds on every adapter, through its real SDK."""

import json
import threading
import time
from dataclasses import replace
from email.utils import formatdate

import pytest
from openai.lib.streaming.chat import ChatCompletionStreamState
from openai.types.chat import ChatCompletionChunk
from pydantic import BaseModel

from requisite_hub import AI, Agent, Message
from requisite_hub.models import errors
from requisite_hub.models.messages import Delta, Image, ToolCall, Usage
from tests.support.hubs import free_port
from tests.support.model_answers import SIGNATURE
from tests.support.model_servers import WIRES, Failure, Reply, provider

PIXEL = Image("image/png", "iVBORw0KGgo=")


def add(a: int, b: int) -> int:
    """Add two numbers."""
    return a + b


class Person(BaseModel):
    name: str
    age: int


@pytest.fixture(params=["whole", "streamed"])
def ask(request):
    if request.param == "whole":
        return lambda ai, *args, **options: ai.chat_response(*args, **options)
    return lambda ai, *args, **options: list(ai.events(*args, **options))[-1]


def test_an_answer_has_text_thinking_calls_usage_and_cost(make_ai, host, wire, ask):
    host.will(Reply("Grüß dich 😀", [("add", {"a": 1, "b": 2}), ("add", {"a": 3, "b": 4})], "Let me see"))
    answer = ask(make_ai(prices={"*": {"input": 10, "output": 100, "cache_read": 1}}), "Hi", tools=[add])
    assert (answer.content, answer.thinking, answer.stop_reason) == ("Grüß dich 😀", "Let me see", "tool_calls")
    assert [(call.name, call.args) for call in answer.tool_calls] == [
        ("add", {"a": 1, "b": 2}),
        ("add", {"a": 3, "b": 4}),
    ]
    assert answer.usage == Usage(100, 30, cache_read_tokens=40, reasoning_tokens=10)
    assert answer.cost_usd == pytest.approx((60 * 10 + 40 * 1 + 30 * 100) / 1e6)
    assert answer.model == f"{wire}:m"


def test_nothing_is_sent_that_was_not_asked_for(ai, host, wire):
    assert ai.chat_response("Hi").cost_usd is None
    assert "temperature" not in json.dumps(host.last)
    assert "tools" not in host.last
    assert host.last.get("store") is (False if wire in ("responses", "gemini") else None)
    assert sum("key-of-the-test" in value for value in host.seen[-1].headers.values()) == 1


def test_text_arrives_before_the_answer_is_complete(ai, host):
    host.will(Reply("one two three", gate=(gate := threading.Event())))
    pieces = ai.stream("Hi")
    assert next(pieces) == "one "
    gate.set()
    assert list(pieces) == ["two ", "three"]


@pytest.mark.anyio
async def test_async_forms(ai):
    assert await ai.achat("Hi") == "Heard: Hi"
    assert [piece async for piece in ai.astream("Hi")] == ["Heard: ", "Hi"]


def test_chunks_add_up_in_openais_own_client(ai, host):
    host.will(Reply("Adding up", [("add", {"a": 1, "b": 2}), ("add", {"a": 3, "b": 4})], "Hm"))
    state, chunks = ChatCompletionStreamState(), list(ai.stream("Hi", tools=[add], chunks=True))
    for chunk in chunks:
        state.handle_chunk(ChatCompletionChunk.model_validate(chunk))
    whole = state.get_final_completion()
    message = whole.choices[0].message
    assert (message.content, whole.choices[0].finish_reason, whole.usage.total_tokens) == (
        "Adding up",
        "tool_calls",
        130,
    )
    assert [json.loads(call.function.arguments) for call in message.tool_calls] == [{"a": 1, "b": 2}, {"a": 3, "b": 4}]
    assert sum("tool_calls" in chunk["choices"][0]["delta"] for chunk in chunks) == 6


def test_tools_are_run_with_max_turns(ai, ask):
    answer = ask(ai, 'call add {"a": 1, "b": 2}\ncall add {"a": 20, "b": 22}', tools=[add], max_turns=3)
    assert (answer.content, answer.tool_calls_executed, answer.usage.input_tokens) == ("Heard: 42", ["add", "add"], 300)


def test_an_agent_streams_around_its_tools(ai, host):
    host.will(Reply("One moment", [("add", {"a": 1, "b": 2})]), "It is 3")
    assert list(Agent("sum", model=ai.model, tools=[add]).stream("Hi")) == ["One ", "moment", "\n\nIt ", "is ", "3"]


def test_reasoning_goes_back_to_its_own_provider_alone(ai, host, wire, ask):
    host.will(Reply("Private words", [("add", {"a": 1, "b": 2})], "Let me see"))
    first = ask(ai, "Hi", tools=[add])
    history = json.loads(json.dumps([message.to_json() for message in first.messages]))
    history.append(Message.tool(first.tool_calls[0], "3"))
    assert ai.chat(history, tools=[add]) == "Heard: 3"
    assert SIGNATURE in json.dumps(host.last)
    assert "Let me see" in json.dumps(host.last)
    for other in WIRES:
        assert AI("m", provider="other", **host.provider(other)).chat(history, tools=[add]) == "Heard: 3"
        assert SIGNATURE not in json.dumps(host.last)
        assert json.dumps(host.last).count(first.tool_calls[0].id) == 2
    ai.chat([first.messages[0], replace(first.message, content="Edited"), history[-1]], tools=[add])
    assert "Private" not in json.dumps(host.last)


def test_a_name_that_providers_refuse_is_mapped_there_and_back(ai, host, ask):
    tools = [{"name": name, "inputSchema": {}} for name in ("files.read", "files/read", "9" * 80, "天气")]
    ai.chat("Hi", tools=tools)
    sent = [tool.get("function", tool)["name"] for tool in host.last["tools"]]
    host.will(Reply(calls=[(name, {}) for name in sent]))
    assert [call.name for call in ask(ai, "Hi", tools=tools).tool_calls] == [tool["name"] for tool in tools]
    host.will(Reply(calls=[(sent[0], {})]))
    assert next(iter(ai.events("Hi", tools=tools))).name == "files.read"


def test_images_of_users_and_tools_reach_the_model(ai, host):
    calls = ToolCall("a", "look", "{}"), ToolCall("b", "look", "{broken")
    seen = Message("tool", "A dot", tool_call_id="a", images=(PIXEL,))
    asked = Message.user("Look", [PIXEL, "https://pictures.example/cat.png"])
    host.will("Fine")
    ai.chat([asked, Message("assistant", tool_calls=calls), seen, Message.tool("b", "No", is_error=True)])
    sent = json.dumps(host.last)
    assert (sent.count(PIXEL.data), sent.count("cat.png"), sent.count("broken")) == (2, 1, 0)


def test_a_typed_answer_is_repaired_once(ai, host, ask):
    host.will('{"name": "Ada", "age": "old"}', '```json\n{"name": "Ada", "age": 36}\n```')
    answer = ask(ai, "Ada is 36.", response_model=Person)
    assert (answer.output, answer.usage.output_tokens) == (Person(name="Ada", age=36), 60)
    assert '"age"' in json.dumps(host.seen[0].body)
    assert "valid integer" in json.dumps(host.last)
    host.will("no", "still no")
    with pytest.raises(errors.OutputError, match="not JSON"):
        ask(ai, "Ada is 36.", response_model=Person)


def test_a_map_of_free_keys_is_not_closed(ai, host):
    host.will('{"value": {"Ada": 36}}')
    assert ai.chat("Ages?", response_model=dict[str, int]) == {"Ada": 36}
    assert 'additionalProperties": false' not in json.dumps(host.last).replace("\\", "")


def test_an_answer_that_is_cut_short_says_so(ai, host, ask):
    host.will(Reply("Once upon", stop="length"), Reply('{"name": "A', stop="length"))
    assert ask(ai, "Hi").stop_reason == "length"
    with pytest.raises(errors.OutputError, match="max_tokens"):
        ask(ai, "Hi", response_model=Person)


@pytest.mark.parametrize("wire", ["chat", "responses", "anthropic"])
def test_a_refusal_without_words_is_an_error(ai, host, ask):
    host.will(Reply(stop="refusal"))
    with pytest.raises(errors.Refusal):
        ask(ai, "Hi")


@pytest.mark.parametrize(
    ("status", "message", "kind", "tries"),
    [
        (401, "Incorrect key: key-of-the-test", errors.AuthenticationError, 1),
        (400, "API key not valid. Please pass a valid one.", errors.AuthenticationError, 1),
        (429, "Slow down", errors.RateLimitError, 3),
        (429, "insufficient_quota", errors.QuotaError, 1),
        (400, "prompt is too long: 250000 tokens > 200000 maximum", errors.ContextTooLong, 1),
        (400, "The input token count (9) exceeds the maximum", errors.ContextTooLong, 1),
        (404, "No such model", errors.ModelError, 1),
        (529, "Overloaded", errors.ServerError, 3),
    ],
)
def test_failures_are_typed_and_tried_again_in_one_layer(ai, host, status, message, kind, tries):
    host.will(*[Failure(status, {"error": {"message": message, "code": status}})] * 9)
    with pytest.raises(errors.ModelError, match=message[:9]) as raised:
        ai.chat("Hi")
    assert (type(raised.value), raised.value.status, len(host.seen)) == (kind, status, tries)
    assert "key-of-the-test" not in str(raised.value)


def test_retry_after_is_honoured(ai, host, ask):
    host.will(Failure(429, headers={"retry-after-ms": "150"}), Failure(503, "<html>Down</html>"), "Here")
    started = time.monotonic()
    assert ask(ai, "Hi").content == "Here"
    assert time.monotonic() - started >= 0.14


def test_a_long_retry_after_fails_at_once(ai, host):
    details = {"error": {"message": "Quota", "details": [{"retryDelay": "3600s"}]}}
    dated = Failure(429, headers={"retry-after": formatdate(time.time() + 3600, usegmt=True)})
    for answer in Failure(429, headers={"retry-after": "3600"}), dated, Failure(429, details):
        host.will(answer)
        with pytest.raises(errors.RateLimitError) as raised:
            ai.chat("Hi")
        assert raised.value.retry_after == pytest.approx(3600, abs=120)


@pytest.mark.parametrize(
    ("fault", "kind"), [("error", errors.ServerError), ("cut", errors.NetworkError), ("end", errors.NetworkError)]
)
def test_a_broken_stream_is_never_taken_for_an_answer(ai, host, fault, kind):
    host.will(Reply("one two", fault=fault))
    events = ai.events("Hi")
    assert next(events) == Delta("text", "one ")
    with pytest.raises(kind):
        next(events)
    assert len(host.seen) == 1
    host.will(Reply(fault=fault), "Whole")
    assert list(ai.stream("Hi")) == ["Whole"]


def test_a_cut_answer_is_asked_for_again(ai, host):
    host.will(Reply("Half", fault="cut"), "Whole")
    assert ai.chat("Hi") == "Whole"


def test_a_host_that_is_down_or_silent(make_ai, host, wire, ask):
    with pytest.raises(errors.NetworkError, match="is up"):
        ask(AI("m", **provider(f"http://127.0.0.1:{free_port()}", wire)), "Hi")
    host.will(Reply("Late", gate=(gate := threading.Event())))
    with pytest.raises(errors.NetworkError, match="in time"):
        ask(make_ai(timeout=0.1, retries=0), "Hi")
    gate.set()


@pytest.mark.parametrize("body", ["<html>Sign in</html>", {"hello": 1}, []])
def test_an_answer_of_another_kind_is_an_error(ai, host, ask, body):
    host.will(Failure(200, body))
    with pytest.raises(errors.ModelError, match="gave no answer"):
        ask(ai, "Hi")


def test_a_redirect_does_not_take_the_key_along(ai, host):
    host.will(Failure(307, headers={"location": f"{host.url}/elsewhere"}))
    with pytest.raises(errors.ModelError):
        ai.chat("Hi")
    assert len(host.seen) == 1


def test_leaving_a_stream_early_runs_no_tool_and_harms_no_later_call(ai, host):
    ran = []

    def note() -> None:
        ran.append(1)

    for options in {}, {"max_turns": 2}:
        host.will(Reply("one two", [("note", {})], gate=(gate := threading.Event())))
        pieces = ai.stream("Hi", tools=[note], **options)
        assert next(pieces) == "one "
        pieces.close()
        gate.set()
        assert (ai.chat("Hi"), ran) == ("Heard: Hi", [])
