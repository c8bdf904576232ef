"""The adapters write bodies themselves, so each is held against its SDK's types, as is the test's server."""

import json
import re

import anthropic
import openai
import pytest
from google import genai
from hypothesis import given
from hypothesis import strategies as st
from jsonschema import Draft202012Validator
from pydantic import BaseModel, Field, TypeAdapter

from requisite_hub import AI, Message
from requisite_hub.models.errors import ContextTooLong
from requisite_hub.models.messages import Image, ToolCall
from requisite_hub.models.schema_compatibility import fit_name, fit_schema
from tests.support import model_answers
from tests.support.model_servers import Failure, Reply

PIXEL = Image("image/png", "iVBORw0KGgo=")
LOOK = {
    "name": "look",
    "description": "Look.",
    "inputSchema": {"type": "object", "properties": {"at": {"type": "string"}}},
}
CALLS = ToolCall("functions.look:0", "look", '{"at": "it"}'), ToolCall("b", "look", "{}")
HISTORY = [
    Message.system("Be brief."),
    Message.user("Look", [PIXEL]),
    Message("assistant", "Looking", CALLS),
    Message("tool", "A dot", tool_call_id=CALLS[0].id, images=(PIXEL,)),
    Message.tool("b", "", is_error=True),
]


class Place(BaseModel):
    city: str


class Person(BaseModel):
    age: int = Field(ge=0)
    home: Place = Field(description="Where they live")
    nickname: str | None = None


def plain(value):
    """pydantic checks an Iterable only as it is read."""
    if isinstance(value, dict):
        return {key: plain(item) for key, item in value.items()}
    return [plain(item) for item in value] if hasattr(value, "__iter__") and not isinstance(value, str) else value


@pytest.mark.slow
@pytest.mark.parametrize("tools", [[], [LOOK]])
def test_a_full_request_is_what_the_sdk_would_send(ai, host, wire, tools):
    host.will('{"age": 1, "home": {"city": "Oslo"}}', "Again")
    ai.chat(HISTORY, tools=tools, response_model=Person, effort="low", max_tokens=99, tool_choice="none")
    ours = host.seen[0]
    if wire == "gemini":
        with genai.Client(api_key="key-of-the-test", http_options={"base_url": host.url}) as client:
            client.interactions.create(**ours.body)
        theirs = host.seen[1]
        assert (ours.path, ours.body) == (theirs.path, theirs.body)
        assert {n: v for n, v in theirs.headers.items() if n.startswith(("x-", "api-"))}.items() <= ours.headers.items()
    else:
        kind = {
            "chat": openai.types.chat.completion_create_params.CompletionCreateParamsNonStreaming,
            "responses": openai.types.responses.response_create_params.ResponseCreateParamsNonStreaming,
            "anthropic": anthropic.types.message_create_params.MessageCreateParamsNonStreaming,
        }[wire]
        checker = TypeAdapter(kind)
        assert plain(checker.validate_python(ours.body)) == ours.body  # An unknown key would be dropped.


@pytest.mark.slow
def test_the_test_server_speaks_as_the_sdks_expect(wire):
    whole_kind, event_kind = {
        "chat": (openai.types.chat.ChatCompletion, openai.types.chat.ChatCompletionChunk),
        "responses": (openai.types.responses.Response, openai.types.responses.ResponseStreamEvent),
        "anthropic": (anthropic.types.Message, anthropic.types.RawMessageStreamEvent),
        "gemini": (genai.interactions.Interaction, genai.interactions.InteractionSSEEvent),
    }[wire]
    whole, events, _ = getattr(model_answers, wire)(Reply("Hi there", [("look", {"at": "it"})], "Hm"), ["a"])
    parsed = [TypeAdapter(whole_kind).validate_python(whole), *map(TypeAdapter(event_kind).validate_python, events)]
    assert "Unknown" not in repr(parsed)


@pytest.mark.parametrize("wire", ["anthropic"])
def test_anthropic_gets_all_results_in_one_turn_and_ids_that_it_takes(ai, host):
    ai.chat(HISTORY)
    _, asked, answered = host.last["messages"]
    assert host.last["system"] == "Be brief."
    ids = [block["id"] for block in asked["content"][1:]]
    assert ids == [block["tool_use_id"] for block in answered["content"]]
    assert all(re.fullmatch(r"[\w-]+", id) for id in ids)


@pytest.mark.parametrize("wire", ["anthropic"])
def test_arguments_that_were_cut_off_cannot_be_run(ai, host):
    host.will(Reply(calls=[("look", {"at": "ha"})], stop="length"))
    with pytest.raises(ValueError, match="Expecting"):
        _ = ai.chat_response("Hi", tools=[LOOK]).tool_calls[0].args


@pytest.mark.parametrize("wire", ["chat"])
def test_chat_shows_a_tools_images_after_all_results(make_ai, host):
    make_ai(quirks=["short_call_ids"]).chat(HISTORY)
    sent = host.last["messages"]
    assert [message["role"] for message in sent] == ["system", "user", "assistant", "tool", "tool", "user"]
    assert [call["id"] for call in sent[2]["tool_calls"]] == [message["tool_call_id"] for message in sent[3:5]]
    assert re.fullmatch("[a-z0-9]{9}", sent[4]["tool_call_id"])


@pytest.mark.parametrize("wire", ["responses"])
def test_a_typed_answer_is_strict_where_it_can_be(ai, host):
    host.will('{"age": 1, "home": {"city": "Oslo"}, "nickname": null}')
    assert ai.chat("Hi", response_model=Person).home.city == "Oslo"
    shape = host.last["text"]["format"]
    assert (shape["strict"], shape["schema"]["required"]) == (True, ["age", "home", "nickname"])
    assert shape["schema"]["$defs"]["Place"]["additionalProperties"] is False
    assert "$ref" not in shape["schema"]["properties"]["home"]


def events(*chunks):
    return Failure(
        200, "".join(f": hi\n\ndata: {json.dumps(c)}\n\n" for c in chunks), {"content-type": "text/event-stream"}
    )


@pytest.mark.parametrize("wire", ["chat"])
def test_habits_of_compatible_hosts(make_ai, host):
    ai = make_ai(prices={"*": {"input": 1, "output": 1}})
    calls = [{"id": id, "index": 0, "function": {"name": "look", "arguments": {"at": id}}} for id in "ab"]
    nameless = {"index": 1, "function": {"name": "look"}}
    chunks = [{"choices": [{"delta": {"tool_calls": [call]}}]} for call in (*calls, nameless)]
    host.will(events({"choices": []}, *chunks, {"choices": [{"finish_reason": "stop"}]}))
    *deltas, answer = ai.events("Hi", tools=[LOOK])
    assert [call.args for call in answer.tool_calls] == [{"at": "a"}, {"at": "b"}, {}]
    assert [delta.id for delta in deltas] == [call.id for call in answer.tool_calls]
    assert answer.stop_reason == "tool_calls"
    assert answer.cost_usd > 0  # No usage is not free.

    parts = [{"type": "thinking", "thinking": [{"type": "text", "text": "Hm"}]}, {"type": "text", "text": "Yes"}]
    host.will(Failure(200, {"choices": [{"message": {"content": parts}}], "usage": {"prompt_tokens": 1, "cost": 0.25}}))
    answer = list(ai.events("Hi"))[-1]
    assert (answer.content, answer.thinking, answer.cost_usd) == ("Yes", "Hm", 0.25)

    host.will(events({"error": {"code": 400, "message": "This model's maximum context length is 8 tokens"}}))
    with pytest.raises(ContextTooLong):
        list(ai.stream("Hi"))


def test_reasoning_does_not_pass_between_hosts_that_have_no_name(host):
    host.will(Reply("One", thinking="Hm"))
    history = [*AI("m", base_url=f"{host.url}/v1").chat_response("Go").messages, Message.user("On")]
    for path, replayed in (("/other/v1", False), ("/v1", True)):
        AI("m", base_url=host.url + path).chat(history)
        assert ("reasoning_details" in host.last["messages"][1]) is replayed


def test_a_definition_that_is_changed_in_place_is_sent_as_changed(host):
    ai, tool = AI("m", **host.provider("chat")), {"type": "function", "function": {"name": "a", "parameters": {}}}
    for name in "ab":
        tool["function"]["name"] = name
        ai.chat("Hi", tools=[tool])
        assert host.last["tools"][0]["function"]["name"] == name


@given(st.text(), st.text())
def test_any_names_fit_and_stay_apart(one, other):
    assert re.fullmatch(r"[A-Za-z_][A-Za-z0-9_-]{0,63}", fit_name(one))
    assert (fit_name(one) == fit_name(other)) == (one == other)


TEXT = {"type": "string"}
BY_ID = {"properties": {"kind": {"const": "id"}, "id": TEXT}, "required": ["kind", "id"]}
BY_URL = {"properties": {"kind": {"const": "url"}, "url": TEXT}, "required": ["kind", "url"]}


@pytest.mark.parametrize(
    ("schema", "good", "bad"),
    [
        (None, {}, []),
        ({"oneOf": [BY_ID, BY_URL]}, {"kind": "url", "url": "x"}, {"url": "x"}),
        ({"allOf": [BY_ID, {"required": ["more"]}]}, {"kind": "id", "id": "x", "more": 1}, {"kind": "id", "id": "x"}),
        (
            {
                "$ref": "#/definitions/A",
                "definitions": {"A": {"properties": {"a": {"$ref": "#/definitions/A"}}, "type": "object"}},
            },
            {"a": {"a": {}}},
            {"a": {"a": 1}},
        ),
        ({"properties": {"a": {"anyOf": [TEXT]}, "b": {"$ref": "#/properties/a/anyOf/0"}}}, {"b": "x"}, {"b": 1}),
        ({"properties": {"n": {"minimum": 0, "exclusiveMinimum": True, "required": True}}}, {"n": 1}, {"n": 0}),
        ({"properties": {"pair": {"type": "array", "items": [TEXT]}}}, {"pair": ["x", 1]}, {"pair": [1]}),
        ({"properties": {"$schema": TEXT, "far": {"$ref": "other.json"}}}, {"far": 1}, {"$schema": 1}),
    ],
)
def test_schemas_are_fitted_and_keep_their_meaning(schema, good, bad):
    before, fitted = json.dumps(schema), fit_schema(schema)
    Draft202012Validator.check_schema(fitted)
    assert fitted["type"] == "object"
    assert not fitted.keys() & {"anyOf", "oneOf", "allOf", "$ref"}
    assert [Draft202012Validator(fitted).is_valid(value) for value in (good, bad)] == [True, False]
    assert json.dumps(schema) == before


@pytest.mark.parametrize("wire", ["responses"])
def test_a_responses_stream_without_indexes(ai, host):
    _, sent, _ = model_answers.responses(Reply(calls=[("look", {"at": "a"}), ("look", {"at": "b"})]), ["a", "b"])
    host.will(events(*({key: value for key, value in event.items() if key != "output_index"} for event in sent)))
    *deltas, answer = ai.events("Hi", tools=[LOOK])
    streamed = ["".join(delta.text for delta in deltas if delta.index == index) for index in (0, 1)]
    assert streamed == [call.arguments for call in answer.tool_calls] == ['{"at": "a"}', '{"at": "b"}']


@pytest.mark.parametrize("wire", ["chat"])
def test_a_call_that_the_host_rejects_goes_back_to_the_model(ai, host):
    def look(at: str) -> str:
        return at

    written = '{"name": "look", "arguments": {"where": 1}}'
    body = {"error": {"code": "tool_use_failed", "message": "No", "status_code": 400, "failed_generation": written}}
    host.will(Failure(400, body))
    assert "Wrong arguments" in ai.chat("Hi", tools=[look], max_turns=2)
    host.will(events(body))
    assert "Wrong arguments" in "".join(ai.stream("Hi", tools=[look], max_turns=2))
