"""Signed reasoning goes back where it is valid, and a turn of one provider is taken by every other."""

import json
from dataclasses import replace

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from requisite_hub import Agent, Message
from requisite_hub.agents.history import Summary
from requisite_hub.models.messages import ToolCall
from tests.support.model_answers import SIGNATURE
from tests.support.model_rules import walk
from tests.support.model_servers import Failure, Reply

CLAUDE = "anthropic:claude-sonnet-5-6"
MODELS = [
    CLAUDE,
    "openai:gpt-6-luna",
    "openai-chat:gpt-6-luna",
    "gemini:gemini-3.8-flash",
    "mistral:mistral-medium-latest",
    "deepseek:deepseek-v4-flash",
]


def read(size: int = 1) -> str:
    return "x" * size


def reads(size=1):
    return Reply(calls=[("read", {"size": size})], thinking="Hm")


def thoughts(seen):
    return sum(node.get("type") == "thinking" for node in walk(seen.body["messages"]))


def test_thinking_is_kept_past_a_large_result_and_into_the_next_run(preset, host, tmp_path):
    agent = Agent("a", model=preset(CLAUDE).model, tools=[read], memory=f"sqlite:///{tmp_path}/talks.db")
    host.will(reads(50_000), reads(), Reply("Done", thinking="Hm"), "Again")
    agent.run("Go", session_id=str(tmp_path))
    agent.run("On", session_id=str(tmp_path))
    assert [thoughts(seen) for seen in host.seen] == [0, 1, 2, 3]


@pytest.mark.parametrize("history", [{"last": 4}, {"tokens": 160}, {"summary": 4}, {"compact": 300}])
def test_a_history_policy_costs_only_the_thinking_that_it_moves(preset, host, tmp_path, history):
    agent = Agent("a", model=preset(CLAUDE).model, instructions="Help.", tools=[read], history=history)
    host.will(*[Reply("Noted, and at some length.", thinking="Hm")] * 20)
    for _ in range(6):
        agent.run("Note this. " * 20, session_id=str(tmp_path))
    assert not host.refused
    assert len(host.last["messages"]) < 11


def test_a_summary_is_written_by_its_own_model(preset, host, tmp_path):
    cheap = preset("groq:small").model
    agent = Agent("a", model=preset(CLAUDE).model, effort="high", history=Summary(2, model=cheap))
    for _ in range(3):
        agent.run("say 2", session_id=str(tmp_path))
    [summary] = [seen.body for seen in host.seen if seen.wire == "chat"]
    assert (summary["model"], "reasoning_effort" in summary) == ("small", False)
    assert "A summary of earlier messages" in json.dumps(host.last)


EDITS = st.lists(st.sampled_from(["none", "system", "tools", "drop", "edit", "store"]), min_size=3, max_size=8)


@settings(max_examples=25, deadline=None, derandomize=True, suppress_health_check=list(HealthCheck))
@given(EDITS)
def test_no_edit_of_the_prefix_is_refused_and_new_thinking_goes_back(preset, host, edits):
    ai = preset(CLAUDE)
    system, tools, history = "One", [], []
    for edit in edits:
        if edit == "system":
            system = "Two" if system == "One" else "One"
        elif edit == "tools":
            tools = [] if tools else [read]
        elif edit == "drop":
            history = history[2:]
        elif edit == "edit" and history:
            middle = len(history) // 2
            history[middle] = replace(history[middle], content=history[middle].content + "!")
        elif edit == "store":
            history = [Message.from_json(json.loads(json.dumps(message.to_json()))) for message in history]
        host.will(Reply("Yes", thinking="Hm"))
        before = len(history)
        history = ai.chat_response([*history, Message.user("On")], system=system, tools=tools).messages[1:]
        assert not host.refused
        if before and edit in ("none", "store"):
            assert thoughts(host.seen[-1]) == thoughts(host.seen[-2]) + 1


def test_a_turn_in_format_1_is_still_sent(preset, host):
    """These are the `raw` fields that the first release stored."""
    call = {"id": "a", "name": "read", "arguments": "{}"}
    turn = {"role": "assistant", "content": "", "tool_calls": [call]}
    blocks = [
        {"type": "thinking", "thinking": "", "signature": "old"},
        {"type": "tool_use", "id": "a", "name": "read", "input": {}},
    ]
    for name, origin, items, wanted in (
        (CLAUDE, "anthropic/anthropic", blocks, blocks[1]),
        ("openrouter:m", "openrouter/chat", {"extra_content": {"a": {"google": "signed"}}}, {"google": "signed"}),
    ):
        stored = Message.from_json(turn | {"raw": {"origin": origin, "check": 979064677, "items": items}})
        preset(name).chat([Message.user("Go"), stored, Message.tool("a", "x")])
        assert wanted in list(walk(host.last))


@pytest.mark.parametrize("second", MODELS)
@pytest.mark.parametrize("first", MODELS[:4])
def test_a_fallback_works_in_the_middle_of_a_loop(preset, host, first, second):
    host.will(reads())
    begun = preset(first).chat_response("Go", tools=[read])
    history = [*begun.messages, Message.tool(begun.tool_calls[0], "x")]
    assert preset(second).chat(history, tools=[read]) == "Heard: x"


@pytest.mark.parametrize("name", MODELS)
def test_ids_that_repeat_and_empty_turns_are_taken(preset, name):
    turn = [Message("assistant", "", (ToolCall("call_0", "read", "{}"),)), Message.tool("call_0", "x")]
    history = [Message.user("Go"), *turn, *turn, Message.assistant(""), Message.user("Well?")]
    assert preset(name).chat(history, tools=[read]).endswith("Well?")


def test_an_older_claude_does_not_start_thinking_in_another_providers_loop(preset, host):
    history = [Message.user("Go"), Message("assistant", "", (ToolCall("a", "read", "{}"),)), Message.tool("a", "x")]
    ai = preset("anthropic:claude-haiku-4-5", effort="low")
    ai.chat([*ai.chat_response(history).messages, Message.user("On")])
    assert ["thinking" in seen.body for seen in host.seen] == [False, True]


@pytest.mark.parametrize("name", ["openai:gpt-6-luna", "gemini:gemini-3.8-flash"])
def test_reasoning_of_another_account_is_refused_once(preset, host, name):
    host.will(replace(reads(), signature="of-another-account"), reads(), "Done")
    assert Agent("a", model=preset(name).model, tools=[read]).run("Go").content == "Done"
    assert len(host.refused) == 1
    assert SIGNATURE in json.dumps(host.last)
    host.refused.clear()


def test_calls_go_as_text_if_gemini_refuses_the_placeholder(preset, host):
    history = [Message.user("Go"), Message("assistant", "", (ToolCall("a", "read", "{}"),)), Message.tool("a", "xyz")]
    host.will(Failure(400, {"error": {"code": "invalid_request", "message": "Corrupted thought signature."}}))
    assert preset("gemini:gemini-3.8-flash").chat(history).endswith("xyz")
    assert [step["type"] for step in host.last["input"]] == ["user_input", "model_output", "user_input"]


def test_reasoning_does_not_pass_between_the_models_of_a_gateway(preset, host):
    host.will(Reply("One", thinking="Hm"))
    history = [*preset("openrouter:anthropic/claude-sonnet-5.6").chat_response("Go").messages, Message.user("On")]
    preset("openrouter:google/gemini-3.8-flash").chat(history)
    preset("openrouter:anthropic/claude-sonnet-5.6").chat(history)
    preset("openrouter:anthropic/claude-sonnet-5.6").chat(history, system="Changed")
    assert [SIGNATURE in json.dumps(seen.body) for seen in host.seen] == [False, False, True, False]
