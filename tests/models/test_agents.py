"""The agents' loop on each adapter, streamed and not."""

import base64
import json
import re
import threading

import pytest

from requisite_hub import Agent, Permission, tool
from requisite_hub.agents import events
from requisite_hub.agents.history import Compaction, Summary
from requisite_hub.core.ledger import BudgetError
from requisite_hub.core.results import Result
from requisite_hub.models.errors import ModelError, NetworkError, OutputError
from tests.support.model_answers import SIGNATURE
from tests.support.model_servers import WIRES, Failure, Reply

PIXEL = "iVBORw0KGgo="
PRICES = {"*": {"input": 1e4, "output": 0}}
"""A dollar for each turn."""


@tool(permission=Permission.READ_ONLY)
def look(at: str = "all") -> str:
    return f"saw {at}" + "." * 4000 * at.startswith("far")


def picture(size: int = 1) -> Result:
    return Result({"content": [{"type": "image", "mimeType": "image/png", "data": PIXEL * size}]})


def looks(*places, **more):
    return Reply(calls=[("look", {"at": at}) for at in places], **more)


def sent(host, index=-1):
    return json.dumps(host.seen[index].body)


@pytest.fixture(params=[False, True], ids=["whole", "streamed"])
def run(request):
    def run(agent, prompt="Go", **options):
        return list(agent.events(prompt, **options))[-1].result if request.param else agent.run(prompt, **options)

    return run


@pytest.fixture
def make(make_hub, host, wire):
    def make(model=f"my-{wire}:m", tools=(look, picture), **options):
        hub = make_hub(providers={f"my-{each}": host.provider(each, retries=0, prices=PRICES) for each in WIRES})
        return hub.add(Agent("scout", model=model, tools=tools, **options))

    yield make
    for seen in host.seen:  # Providers refuse a history unless each call has one result.
        ids = re.findall(r'"(call_\d+)"', json.dumps(seen.body))
        assert all(ids.count(each) == 2 for each in ids), seen.body


def test_calls_run_side_by_side_and_the_answer_is_typed(make, host, run):
    both = threading.Barrier(2, timeout=30)

    @tool(name="look", permission=Permission.READ_ONLY)
    def meet(at: str) -> str:
        both.wait()
        return f"saw {at}"

    host.will(looks("a", "b", thinking="Hm"), "One and two", '{"value": [1, 2]}')
    result = run(make(tools=[meet], output=list[int]))
    assert (result.output, result.content, result.tool_calls_executed) == ([1, 2], "[1,2]", ["look", "look"])
    assert (result.cost_usd, result.usage.total_tokens) == (3, 390)
    assert re.search(f"{SIGNATURE}.*saw a.*saw b.*not JSON", sent(host))


def test_a_stored_conversation_is_sent_as_it_was(make, host, run):
    host.will(Reply("Wait", [("picture", {}), ("look", {})], thinking="Hm"), "A dot", "Yes")
    run(make(), session_id="s")
    assert run(make(), "Sure?", session_id="s").content == "Yes"
    before, after = (seen.body.get("messages") or seen.body["input"] for seen in list(host.seen)[1:])
    assert after[: len(before)] == before
    assert PIXEL in sent(host) and SIGNATURE in sent(host)


def test_another_provider_takes_over_and_hands_back(make, host, wire, run):
    for other in (each for each in WIRES if each != wire):
        host.will(looks("a", thinking="Mine"), Failure(500), looks("b", "c"), "Done")
        result = run(make([f"my-{wire}:m", f"my-{other}:m"]))
        answered = [step.source for step in result.trace if step.kind == "model"]
        assert answered == [f"my-{each}:m" for each in (wire, other, wire)] and result.cost_usd == 3
        assert "saw a" in sent(host, -2) and not re.search(f"Mine|{SIGNATURE}", sent(host, -2))
        assert re.search(f"{SIGNATURE}.*saw c", sent(host))


def test_a_history_that_is_too_long_is_compacted_and_can_be_paged(make, host, run):
    read_on = Reply(calls=[("hub_artifact", {"id": "x"})])
    host.will(looks("far", thinking="Hm"), looks("b"), Failure(400, "prompt is too long"), read_on, "Done")
    result = run(make())
    assert len(sent(host, -2)) < len(sent(host, -3)) - 3000 and SIGNATURE in sent(host)
    assert next(iter(result.artifacts)) in result.messages[-2].content


def test_a_summary_is_not_bound_by_the_answers_max_tokens(make, host, run):
    host.will(looks("a", text="word " * 200), looks("b"), "So far", "Done")
    assert run(make(history=Compaction(200), max_tokens=77)).content == "Done"
    assert ": 77" not in sent(host, -2) and re.search("So far.*saw b", sent(host)) and ": 77" in sent(host)


@pytest.mark.parametrize(
    ("summary", "why"), [(Reply(thinking="Hm"), "empty summary"), (Reply("They", stop="length"), "cut off")]
)
def test_an_unfinished_summary_never_replaces_the_conversation(make, host, summary, why):
    agent = make(history=Summary(2))
    host.will("One", "Two", summary, "They counted", "Three")
    for _ in range(2):
        agent.run("Count", session_id="s")
    with pytest.raises(ModelError, match=why):
        agent.run("Count", session_id="s")
    assert agent.run("Count", session_id="s").content == "Three" and "They counted" in sent(host)


def test_a_step_of_a_plan_that_is_cut_off_fails_the_run(make, host, run):
    host.will('{"steps": ["Find the dose"]}', Reply("The dose is 1", stop="length"), "Take 1")
    with pytest.raises(OutputError, match="cut off"):
        run(make(strategy="plan_and_execute"))


@pytest.mark.parametrize("wire", ["chat"])
def test_each_hosts_word_for_an_unfinished_answer_is_understood(make, host, run):
    agent = make()
    words = {"model_context_window_exceeded": "truncated", "content_filter: RECITATION": "refused", "eos": "done"}
    for word, status in words.items():
        host.will(Reply("The dose is 1", stop=word))
        assert run(agent).status == status
    host.will(Reply("The dose is 1", stop="abort"))
    with pytest.raises(ModelError, match="stopped with an error"):
        run(agent)


def test_a_spent_budget_leaves_a_conversation_that_can_go_on(make, host, run):
    agent = make(budget_usd=1.5)
    host.will(looks("a"), looks("b"), "Done")
    with pytest.raises(BudgetError) as raised:
        run(agent, session_id="s")
    assert raised.value.partial.cost_usd == 2
    assert run(agent, "Go on", session_id="s").content == "Done" and "saw b" in sent(host)


def test_a_call_that_was_cut_off_before_its_arguments_is_not_run(make, host, wire, run):
    host.will(Reply(calls=[("look", "" if wire in ("chat", "responses") else {})], stop="length"), "Done")
    assert run(make()).tool_calls_executed == []


def test_a_typed_answer_that_was_cut_off_says_so(make, host, run):
    host.will(Reply('{"value": [1,', stop="length"))
    with pytest.raises(OutputError, match="max_tokens"):
        run(make(output=list[int]))


def test_thinking_that_leaves_no_room_for_an_answer_is_an_error(make, ai, host, run):
    host.will(*[Reply(thinking="Hm", stop="length")] * 3)
    for ask in (lambda: run(make()), lambda: ai.chat("Go"), lambda: list(ai.stream("Go"))):
        with pytest.raises(OutputError, match="max_tokens"):
            ask()


def test_a_stream_that_breaks_before_its_reader_saw_anything_is_asked_for_again(make, host):
    host.will(looks("a", fault="cut"), looks("b", text="Wait"), "Done", Reply("One two", fault="cut"))
    assert "".join(make().stream("Go")) == "Wait\n\nDone" and "saw a" not in sent(host)
    with pytest.raises(NetworkError):
        list(make().stream("Go"))


@pytest.mark.parametrize("wire", ["chat", "responses", "anthropic"])
def test_an_answer_that_a_filter_ended_is_not_done(make, ai, host, run):
    host.will(*[Reply("First you", stop="refusal")] * 2)
    assert run(make()).status == "refused"
    assert ai.chat_response("Go", max_turns=2).stop_reason == "refusal"


def test_images_of_the_prompt_go_and_one_too_large_does_not(make, host, tmp_path):
    (tmp_path / "dot.png").write_bytes(base64.b64decode(PIXEL))
    host.will(Reply(calls=[("picture", {"size": 500_000})]), "Done")
    make().run("Look", images="dot.png")
    assert sent(host).count(PIXEL) == 1 and "too large" in sent(host)


def test_a_plan_is_made_worked_and_answered(make, host, run):
    host.will('{"steps": ["Look"]}', looks("a", thinking="Hm"), "It is a", '{"value": 1}')
    assert run(make(strategy="plan_and_execute", output=int)).output == 1


def test_a_run_is_stopped_in_the_middle_of_a_stream(make, host):
    host.will(Reply("One two", gate=(gate := threading.Event())))
    agent = make()
    for event in agent.events("Go"):
        if isinstance(event, events.Text):
            agent.stop()
    gate.set()
    assert event.result.status == "stopped"


@pytest.mark.parametrize("wire", ["anthropic"])
def test_a_paused_turn_is_continued(make, host, run):
    agent = make()
    host.will(Reply("Searching. ", thinking="Hm", stop="pause_turn"), looks("a", text="Found."), "Done")
    result = run(agent)
    assert (result.messages[1].content, result.status, result.cost_usd) == ("Searching. Found.", "done", 3)
    assert host.seen[1].body["messages"][-1]["role"] == "assistant"
    assert [block["type"] for block in host.last["messages"][1]["content"]] == ["thinking", "text", "text", "tool_use"]

    host.will(*[Reply("On ", stop="pause_turn")] * 11)
    assert run(agent).status == "truncated"


@pytest.mark.parametrize("wire", ["anthropic"])
def test_the_providers_own_tools_come_beside_the_agents(ai, host):
    ai.chat("Go", tools=[look], extra={"tools": [{"type": "web_search_20250305", "name": "web_search"}]}, max_turns=1)
    assert [each["name"] for each in host.last["tools"]] == ["look", "hub_artifact", "web_search"]


@pytest.mark.parametrize("wire", ["anthropic"])
def test_calls_that_broke_their_schema_are_not_run(make, host, run):
    host.will(looks("a", stop="schema_enforcement_failed"))
    with pytest.raises(OutputError, match="discarded") as raised:
        run(make())
    assert raised.value.partial.tool_calls_executed == []
