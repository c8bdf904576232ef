"""Conversations, history policies and the store."""

import asyncio

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from requisite_hub import Agent, ConfigError, Hooks, Hub, HubError, Message, tool
from requisite_hub.agents.history import Compaction, LastMessages, Recall, Summary, TokenBudget, tokens_of
from requisite_hub.models.errors import ContextTooLong
from requisite_hub.models.messages import ToolCall
from requisite_hub.testing import ScriptedModel, call
from tests.support.hubs import free_port

slow = pytest.mark.slow


def asked(request):
    return "|".join(message.content for message in request.messages if message.role == "user")


def parrot(name="a", **options):
    return Agent(name, model=ScriptedModel(asked), **options)


@pytest.fixture(
    params=["store", "sqlite:///talk.db", pytest.param("postgres", marks=slow), pytest.param("redis", marks=slow)]
)
def lasting(request):
    return request.getfixturevalue(request.param) if request.param in ("postgres", "redis") else request.param


def test_a_conversation_belongs_to_one_project_caller_agent_and_session(make_hub, lasting):
    def say(text, project="one", caller="ada", agent="a", session="s"):
        with make_hub(name=project) as hub:
            hub.add(parrot(agent, memory=lasting))
            return hub.as_caller(caller).agents[agent].run(text, session_id=session).content

    assert say("nul \0 half \ud83d") == "nul \0 half \ud83d"
    for other in ({"project": "two"}, {"caller": "bob"}, {"agent": "b"}, {"session": "t"}, {"session": None}):
        assert say("x", **other) == "x"
    assert say("again") == "nul \0 half \ud83d|again"


@pytest.mark.anyio
async def test_runs_that_overlap_lose_and_mix_nothing_and_can_be_forgotten(make_hub, lasting):
    model = ScriptedModel(call("echo"), "ok")
    agent = make_hub().add(Agent("a", model=model, tools=[tool(lambda: "hi", name="echo")], memory=lasting))
    await asyncio.gather(*(agent.arun(str(n), session_id="s") for n in range(30)))
    kept = await agent.aconversation("s")
    assert [m.role for m in kept] == ["user", "assistant", "tool", "assistant"] * 30
    assert sorted(int(m.content) for m in kept[::4]) == list(range(30))
    await agent.aforget("s")
    assert await agent.aconversation("s") == []


def test_with_no_config_conversations_stay_in_the_process(home):
    for _ in range(2):
        with Hub() as hub:
            agent = hub.add(parrot())
            assert [agent.run(text, session_id="s").content for text in "xy"] == ["x", "x|y"]
    assert not list(home.rglob("*.db"))


def test_a_failed_run_is_remembered_only_if_it_did_something(make_hub):
    model = ScriptedModel(HubError("down"), call("pay"), HubError("down"), once=True)
    agent = make_hub().add(Agent("a", model=model, tools=[tool(lambda: "paid", name="pay")], memory="process"))
    for text in ("first", "second"):
        with pytest.raises(HubError, match="down"):
            agent.run(text, session_id="s")
    assert [m.content for m in agent.conversation("s")] == ["second", "", "paid"]


def test_a_run_whose_reader_leaves_is_remembered_with_what_it_did(make_hub):
    model = ScriptedModel(call("pay"), "ok")
    agent = make_hub().add(Agent("a", model=model, tools=[tool(lambda: "paid", name="pay")]))
    for _ in agent.steps("go", session_id="s"):
        break
    assert [m.content for m in agent.conversation("s")] == ["go", "", "paid"]


def test_an_artifact_can_be_read_later_in_the_conversation(make_hub):
    def read_on(request):
        return call("hub_artifact", id=request.messages[2].content.split('id="')[1][:13], offset=497)

    model = ScriptedModel(call("big"), "ok", read_on, "{result}", once=True)
    big = tool(lambda: "x" * 497 + "end", name="big")
    agent = make_hub().add(Agent("a", model=model, tools=[big], max_result_chars=100))
    agent.run("get", session_id="s")
    assert agent.run("more", session_id="s").content.startswith("end\n")


@pytest.mark.parametrize("scheme", ["postgresql", "redis"])
def test_a_store_that_is_down_says_so_without_its_password(make_hub, scheme):
    agent = make_hub().add(parrot(memory=f"{scheme}://hub:hunter22@127.0.0.1:{free_port()}/0"))
    with pytest.raises(HubError, match="failed") as caught:
        agent.run("x", session_id="s")
    assert "hunter22" not in str(caught.value)


def whole(messages):
    """Whether each call is followed by its result, and no result lacks its call."""
    waiting = []
    for message in messages:
        if message.role == "tool":
            if not waiting or waiting.pop(0) != message.tool_call_id:
                return False
        elif waiting:
            return False
        else:
            waiting = [wanted.id for wanted in message.tool_calls]
    return not waiting


def test_no_policy_parts_a_call_from_its_result(make_hub):
    hub = make_hub()

    @settings(max_examples=60)
    @given(
        st.lists(st.lists(st.integers(1, 3), max_size=3), max_size=6),
        st.sampled_from([LastMessages, TokenBudget, Summary, Compaction, lambda n: Recall(1, keep=n)]),
        st.integers(1, 12) | st.integers(1, 900),
    )
    def check(exchanges, kind, size):
        history = []
        for turns in exchanges:
            history.append(Message.user(f"question {len(history)}"))
            for count in turns:
                calls = tuple(ToolCall(f"{len(history)}-{n}", "f", "{}") for n in range(count))
                history += [Message("assistant", tool_calls=calls), *(Message.tool(c, "word " * 99) for c in calls)]
            history.append(Message.assistant("answer"))
        sent = (
            hub.add(Agent("a", model=ScriptedModel("ok"), history=kind(size)))
            .run("question", messages=history)
            .messages
        )
        assert whole(sent) and sent[0].role == "user" and sent[-2].content == "question"
        assert kind is not LastMessages or len(sent[:-2]) <= size
        assert kind is not TokenBudget or tokens_of(sent[:-2]) <= size

    check()


def test_last_messages_shortens_what_is_sent_and_not_what_is_stored(make_hub):
    agent = make_hub().add(parrot(history={"last": 3}, memory="process"))
    assert [agent.run(text, session_id="s").content for text in "abc"] == ["a", "a|b", "b|c"]
    assert len(agent.conversation("s")) == 6


def test_a_summary_is_made_once_kept_and_paid_for(make_hub):
    summaries = []

    def answer(request):
        if request.messages[-1].content.startswith("Summarise"):
            summaries.append(request.messages[-1].content)
            return f"S{len(summaries)}"
        return "ok"

    model = ScriptedModel(answer, cost_usd=1)
    agent = make_hub().add(Agent("a", model=model, history=[LastMessages(4), Summary(4)]))
    assert [agent.run(f"q{n}", session_id="s").cost_usd for n in range(6)] == [1, 1, 1, 2, 1, 2]
    assert "q0" in summaries[0] and "q0" not in summaries[1] and "S1" in summaries[1]
    assert asked(model.requests[-1]).endswith("\nS2|q4|q5")


def test_recall_brings_back_the_exchange_that_fits(make_hub):
    agent = make_hub().add(Agent("a", model=ScriptedModel("ok"), history=Recall(1, keep=2), memory="process"))
    for text in ("I live in Oslo", "My dog is Rex", "Tea with milk", "Good morning", "Which dog do I have?"):
        agent.run(text, session_id="s")
    assert asked(agent.model.requests[-1]) == "My dog is Rex|Good morning|Which dog do I have?"


def long_run(make_hub, turns, window=None, **options):
    taken, sizes = [], []

    def answer(request):
        if window and tokens_of(request.messages) > window:
            return ContextTooLong("too long")
        if request.messages[-1].content.startswith("Summarise"):
            return "So far, pages were read."
        assert whole(request.messages) and request.messages[0].content == "Rules." and "The task." in asked(request)
        sizes.append(tokens_of(request.messages))
        taken.append(1)
        return call("page", n=len(taken)) if len(taken) <= turns else "done"

    def page(n: int) -> str:
        return f"{n} " + "x" * 2000

    model = ScriptedModel(*[answer] * 200, once=True)
    agent = Agent("a", model=model, tools=[page], instructions="Rules.", max_iterations=99, **options)
    return make_hub().add(agent).run("The task."), sizes


def test_compaction_sets_results_aside_before_it_summarises(make_hub):
    seen = []
    hooks = Hooks(on_compaction=lambda _, event: seen.append(event))
    short, _ = long_run(make_hub, 5, history=Compaction(2000), hooks=hooks)
    assert f"1 {'x' * 2000}" in short.artifacts.values() and "So far" not in str(short.messages)
    assert seen and all(event.after < event.before for event in seen)
    long, sizes = long_run(make_hub, 40, history=Compaction(2000))
    assert long.content == "done" and "So far" in long.messages[1].content and max(sizes) <= 2000


def test_a_history_too_long_for_the_model_is_compacted_and_sent_again(make_hub):
    result, _ = long_run(make_hub, 8, window=2500)
    assert (result.content, result.cost_usd) == ("done", 0)
    with pytest.raises(ContextTooLong):
        long_run(make_hub, 8, window=1)


@pytest.mark.parametrize("search", [False, True])
def test_an_agent_that_requires_memory_gets_its_callers_index(make_hub, search):
    hub = make_hub()
    hub.as_caller("ada").requires("memory").call("memory_remember", text="Likes tea.").raise_for_error()
    hub.add(
        Agent("a", model=ScriptedModel(lambda request: request.messages[0].content), requires="memory", search=search)
    )
    ada, bob = (hub.as_caller(who).agents["a"].run("hi") for who in ("ada", "bob"))
    assert "Likes tea." in ada.content and "tea." not in bob.content and ada.tool_calls_executed == []


def test_a_store_of_another_kind_is_refused(make_hub):
    with pytest.raises(ConfigError, match="sqlite:///FILE"):
        make_hub(store="mysql://db/hub")
