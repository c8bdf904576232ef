"""Each preset's first request is one that its host takes. What the table does not know is learnt from a refusal."""

import json

import pytest
from pydantic import BaseModel, create_model

from requisite_hub import AI, Agent, ConfigError, Message
from requisite_hub.config.loading import Config
from requisite_hub.models.errors import ModelError, UnsupportedOption
from requisite_hub.models.presets import PRESETS
from requisite_hub.models.providers import Providers
from tests.support.model_servers import Failure, Reply

MODELS = {
    "anthropic": "claude-sonnet-5-6",
    "azure": "deepseek-v4-pro",
    "bedrock": "openai.gpt-oss-120b",
    "bedrock-anthropic": "anthropic.claude-sonnet-5-6",
    "deepseek": "deepseek-v4-flash",
    "gemini": "gemini-3.8-flash",
    "openai": "gpt-6-luna",
    "openai-chat": "gpt-6-luna",
    "vertex": "gemini-3.8-flash",
}


class Place(BaseModel):
    city: str


class Tree(BaseModel):
    branches: list["Tree"]


def look(at: str = "") -> str:
    return "a dot"


@pytest.mark.parametrize("name", PRESETS)
def test_each_preset_runs_a_loop_a_stream_and_a_typed_answer(preset, host, monkeypatch, name):
    monkeypatch.setenv("TEMPERATURE", "0.2")
    ai = preset(f"{name}:{MODELS.get(name, 'm')}", max_tokens=99)
    host.will(Reply(calls=[("look", {})], thinking="Hm"), Reply(calls=[("look", {})]), "Seen", '{"city": "Oslo"}')
    assert "".join(ai.stream("Go", tools=[look], max_turns=3)) == "Seen"
    assert ai.chat("Where?", response_model=Place).city == "Oslo"


@pytest.mark.parametrize(
    ("name", "options", "said"),
    [
        ("anthropic:claude-sonnet-4-6", {"temperature": 0}, "takes no temperature"),
        ("anthropic:claude-sonnet-5-6", {"tool_choice": "required"}, "cannot be made to call"),
        ("anthropic:claude-haiku-4-5", {"effort": "low", "max_tokens": 500}, "Raise max_tokens"),
        ("anthropic:claude-haiku-4-5", {"effort": "low", "tool_choice": "required"}, "while it reasons"),
        ("bedrock:us.anthropic.claude-opus-5-6", {"temperature": 0}, "takes no temperature"),
        ("openai:gpt-6-luna", {"temperature": 0}, "effort='none'"),
        ("openai:gpt-4.1", {"effort": "low"}, "takes no effort"),
        ("xai:grok-4", {"effort": "low"}, "takes no effort"),
        ("xai:grok-3-mini", {"effort": "medium"}, "low, high"),
        ("openai-chat:gpt-6-luna", {"effort": "low"}, "`responses` adapter"),
        ("mistral:magistral-medium-latest", {"effort": "low"}, "none, high"),
        ("deepseek:deepseek-v4-pro", {"tool_choice": "required"}, "while it reasons"),
    ],
)
def test_an_option_that_was_asked_for_is_refused_with_a_reason(preset, host, name, options, said):
    with pytest.raises(UnsupportedOption, match=said):
        preset(name).chat("Hi", tools=[look], **options)
    assert not host.seen


def test_a_default_temperature_goes_only_where_it_is_taken(preset, host, monkeypatch):
    monkeypatch.setenv("TEMPERATURE", "0.2")
    preset("openai:gpt-6-luna").chat("Hi")
    preset("openai:gpt-6-luna").chat("Hi", effort="none")
    preset("openai:gpt-5.4").chat("Hi")
    preset("anthropic:claude-sonnet-5-6").chat("Hi")
    assert ["temperature" in seen.body for seen in host.seen] == [False, True, True, False]


def test_a_refused_option_is_found_without_asking(monkeypatch):
    monkeypatch.setenv("ANTHROPIC_API_KEY", "key-of-the-test")
    [problem] = Providers(Config.empty()).problems("anthropic:claude-sonnet-5-6", temperature=0.2)
    assert "takes no temperature" in problem


def test_an_entry_overrules_the_table(preset, host):
    preset("mistral:m", accepts={"m": {"efforts": ["low"]}}, extra={"reasoning_effort": None}).chat("Hi", effort="low")
    assert "reasoning_effort" not in host.last
    with pytest.raises(ConfigError, match="Did you mean 'temperature'"):
        preset("mistral:m", accepts={"*": {"temprature": False}})


def test_a_hosts_rules_follow_its_address_under_any_name():
    model = AI("m", base_url="https://api.mistral.ai/v1").model
    assert model.endpoint().profile.short_call_ids
    assert not AI("m", base_url="https://api.mistral.ai.example/v1").model.endpoint().profile.short_call_ids


def test_effort_becomes_a_budget_on_an_older_claude(preset, host):
    preset("anthropic:claude-haiku-4-5").chat("Hi", effort="high", max_tokens=3000)
    assert host.last["thinking"] == {"type": "enabled", "budget_tokens": 1500}


@pytest.mark.parametrize(("fields", "enforced"), [(16, True), (17, False), (None, False)])
def test_a_type_that_claude_cannot_enforce_is_asked_for_in_words(preset, host, fields, enforced):
    kind = create_model("Form", **{f"f{n}": (str | None, None) for n in range(fields)}) if fields else Tree
    host.will('{"branches": []}')
    preset("anthropic:claude-sonnet-5-6").chat("Hi", response_model=kind)
    assert ("output_config" in host.last, "system" in host.last) == (enforced, not enforced)


@pytest.mark.parametrize(
    ("model", "path"),
    [
        ("openai.gpt-oss-120b", "/v1/chat/completions"),
        ("openai.gpt-5.6-luna", "/openai/v1/responses"),
        ("google.gemma-4-31b", "/openai/v1/chat/completions"),
        ("anthropic.claude-sonnet-5-6", "/anthropic/v1/messages"),
    ],
)
def test_bedrock_has_a_route_for_each_model(preset, host, model, path):
    preset(f"bedrock:{model}").chat("Hi")
    assert (host.seen[0].path, host.seen[0].headers["authorization"]) == (path, "Bearer key-of-the-test")


def test_any_key_can_be_left_out(preset, host):
    ai = preset("openai:gpt-6-luna", extra={"include": None, "reasoning": {"summary": None}, "top_p": 0.5})
    ai.chat("Hi", effort="low", extra={"top_p": None})
    Agent("a", model=ai.model).run("Hi")
    first, second = (seen.body for seen in host.seen)
    assert (first.keys() & {"include", "top_p"}, first["reasoning"]) == (set(), {"effort": "low"})
    assert (second.keys() & {"include", "reasoning"}, second["top_p"]) == (set(), 0.5)


@pytest.mark.parametrize("imitated", ["mistral", "deepseek", "cohere", "openai-chat"])
def test_a_host_without_a_preset_is_refused_only_once_for_each_cause(host, monkeypatch, imitated):
    monkeypatch.setenv("TEMPERATURE", "0.2")
    host.imitates = imitated
    ai = AI("gpt-6-luna", **host.provider("chat"), max_tokens=99, quirks=["short_call_ids"])
    call = {"id": "a", "function": {"name": "look", "arguments": "{}"}}
    history = [
        Message.user("Go"),
        {"role": "assistant", "tool_calls": [call]},
        Message.tool("a", "x"),
        Message.user("On"),
    ]
    for _ in range(2):
        assert "".join(ai.stream(history, tools=[look])) == "Heard: On"
    assert 0 < len(host.refused) == len(set(host.refused))
    host.refused.clear()


@pytest.mark.parametrize("wire", ["responses"])
def test_what_was_asked_for_is_never_mended_away(ai, host):
    host.will(Failure(400, {"error": {"message": "Unsupported parameter: 'temperature' is not supported."}}))
    with pytest.raises(ModelError, match="Unsupported parameter"):
        ai.chat("Hi", temperature=0)
    assert len(host.seen) == 1


def test_a_schema_that_is_refused_is_asked_for_in_words(ai, host):
    host.will(Failure(400, {"error": {"message": "Schema is too complex for compilation."}}), '{"city": "Oslo"}')
    assert ai.chat("Hi", response_model=Place).city == "Oslo"
    assert "as JSON alone" in json.dumps(host.last)


def test_requisites_name_for_a_provider_gets_ours():
    with pytest.raises(ConfigError, match="Here it is called 'azure'"):
        AI("m", provider="azure_openai")
