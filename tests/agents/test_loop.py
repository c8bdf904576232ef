"""The loop, and the ways to consume it."""

import asyncio
import threading

import pytest
from pydantic import BaseModel

from requisite_hub import Agent, ConfigError, HubError, LimitError, Message, Permission, Result, ToolContext, tool
from requisite_hub.agents import artifacts, events
from requisite_hub.models.errors import OutputError
from requisite_hub.models.messages import Response, ToolCall
from requisite_hub.testing import ScriptedModel, call
from tests.support.hubs import NEW, OLD, host, text_of, until, write_config


def add(a: int, b: int) -> int:
    """Add."""
    return a + b


def results(messages):
    return [message.content for message in messages if message.role == "tool"]


@pytest.fixture
def make(make_hub):
    hub = make_hub()
    return lambda *turns, name="a", **options: hub.add(Agent(name, **{"model": ScriptedModel(*turns), **options}))


def test_a_result_says_what_was_said_done_and_spent(make):
    model = ScriptedModel(call("add", a=1, b=2), "It is {result}.", cost_usd=0.25)
    result = make(model=model, tools=[add], instructions="Be brief.", temperature=0.5).run("1+2?")
    assert (result.content, result.tool_calls_executed, result.status) == ("It is 3.", ["add"], "done")
    assert [m.role for m in result.messages] == ["system", "user", "assistant", "tool", "assistant"]
    assert (result.usage.input_tokens, result.usage.total_tokens, result.cost_usd) == (20, 30, 0.5)
    assert [(s.kind, s.source, s.cost_usd) for s in result.trace] == [
        ("model", "scripted", 0.25),
        ("tool", "add", None),
        ("model", "scripted", 0.25),
    ]
    assert model.requests[0].temperature == 0.5
    assert model.requests[0].tools is model.requests[1].tools


def test_mistakes_and_failures_go_back_to_the_model(make):
    def breaks() -> str:
        raise RuntimeError("no disk")

    wanted = [ToolCall("", "add", '{"a": '), ToolCall("", "add", "[1]"), call("add", a="x"), call("ad"), call("breaks")]
    result = make(wanted, "Sorry.", tools=[add, breaks]).run("go")
    broken, listed, wrong, unknown, failed = results(result.messages)
    assert "not one JSON object" in broken and "not one JSON object" in listed
    assert "b: Field required" in wrong and "Did you mean 'add'?" in unknown and "no disk" in failed
    assert all(m.is_error for m in result.messages if m.role == "tool")
    assert result.tool_calls_executed == ["breaks"]


def test_reads_run_side_by_side_and_never_overtake_a_write(make):
    log, both = [], threading.Barrier(2, timeout=20)

    @tool(permission=Permission.READ_ONLY)
    def read(n: int) -> int:
        both.wait()
        log.append("read")
        return n

    async def write(n: int) -> int:
        log.append("begin")
        await asyncio.sleep(0.01)
        log.append("end")
        return n

    wanted = [call(name, n=n) for n, name in enumerate(["read", "read", "write", "write", "read", "read"])]
    assert results(make(wanted, "ok", tools=[read, write]).run("go").messages) == list("012345")
    assert log == ["read", "read", "begin", "end", "begin", "end", "read", "read"]


def test_the_model_sees_images_resources_and_bare_structured_results(make):
    blocks = [
        {"type": "image", "mimeType": "image/png", "data": "aGk="},
        {"type": "resource", "resource": {"uri": "note://1", "text": "inside"}},
        {"type": "resource_link", "uri": "note://2", "name": "two"},
    ]
    rich = tool(lambda: Result({"content": blocks, "structuredContent": {"n": 1}}), name="rich")
    seen = make(call("rich"), "ok", tools=[rich]).run("go").messages[-2]
    assert seen.content == '[resource note://1]\ninside\n[resource_link two note://2]\n{"n":1}'
    assert [image.data for image in seen.images] == ["aGk="]


def test_a_huge_result_is_cut_kept_whole_and_paged(make):
    text = "".join(f"line {n}\n" for n in range(5000))

    def paging(**arguments):
        return lambda request: call("hub_artifact", id=request.messages[2].content.split('id="')[1][:13], **arguments)

    turns = call("big"), paging(offset=900), paging(find="line 3210\n"), call("hub_artifact", id="x"), "ok"
    agent = make(*turns, tools=[tool(lambda: text, name="big")], max_result_chars=1000)
    result = agent.run("go")
    cut, page, found, missing = results(result.messages)
    assert cut.startswith(text[:900]) and cut.endswith("line 4999") and "offset=900" in cut and len(cut) < 1200
    assert page.startswith(text[900:1900]) and "offset=1900" in page and "line 3210\n" in found
    assert list(result.artifacts.values()) == [text] and next(iter(result.artifacts)) in missing
    assert [len(request.tools) for request in agent.model.requests[:2]] == [2, 2]

    first = agent.step("go")
    assert results(agent.step(messages=first.messages).results) == [page]


def test_a_model_cannot_read_what_a_nested_agents_own_tools_gave(make):
    private = tool(lambda: "private " * 100, name="private")
    inner = Agent("inner", model=ScriptedModel(call("private"), "No."), tools=[private], max_result_chars=10)
    turns = call("inner", prompt="go"), call("hub_artifact", id=artifacts.name_of("private " * 100)), "{result}"
    outer = make(*turns, tools=[inner])
    result = outer.run("go", session_id="s")
    assert "no such artifact" in result.content and len(result.artifacts) == 1
    assert "no such artifact" in outer.run("again", session_id="s").content
    assert {len(request.tools) for request in outer.model.requests} == {2}


def test_turns_are_bounded(make):
    with pytest.raises(LimitError, match="after 2 turns") as caught:
        make(*[call("add", a=1, b=1)] * 3, tools=[add], max_iterations=2).run("go")
    assert (caught.value.partial.tool_calls_executed, caught.value.partial.usage.input_tokens) == (["add", "add"], 20)


def test_an_answer_cut_off_by_max_tokens_says_so(make):
    assert make(Response(Message.assistant("Once up"), stop_reason="length")).run("go").status == "truncated"


def test_events_stream_and_steps_tell_the_same_run(make):
    agent = make(call("add", a=1, b=2), "It is {result}", tools=[add])
    started, *seen = agent.events("go")
    assert started == events.Started(seen[-1].result.run_id)
    assert [type(e).__name__ for e in seen] == ["ToolCalled", "ToolReturned", "Step", *["Text"] * 3, "Step", "Finished"]
    assert (seen[1].source, seen[-1].result.content) == ("add", "It is 3")
    assert list(agent.stream("go")) == ["It ", "is ", "3"]
    assert [(step.done, results(step.results)) for step in agent.steps("go")] == [(False, ["3"]), (True, [])]


@pytest.mark.anyio
async def test_the_async_forms_run_tools_on_the_callers_loop(make):
    loop = asyncio.get_running_loop()

    async def here() -> bool:
        return asyncio.get_running_loop() is loop

    agent = make(call("here"), "{result}", tools=[here])
    assert [text async for text in agent.astream("go")] == [(await agent.arun("go")).content] == ["true"]
    assert [step.content async for step in agent.asteps("go")] == ["", "true"]
    assert results((await agent.astep("go")).results) == ["true"]


def test_step_takes_one_turn_and_goes_on_from_its_messages(make):
    agent = make(call("add", a=1, b=2), "It is {result}", tools=[add], instructions="Be brief.")
    first = agent.step("go")
    assert not first.done and len(agent.model.requests) == 1
    second = agent.step(messages=first.messages)
    assert (second.done, second.content) == (True, "It is 3")
    assert [m.role for m in second.messages] == ["system", "user", "assistant", "tool", "assistant"]


def test_a_reader_who_leaves_has_seen_all_that_was_done(make):
    made = []
    agent = make(call("note"), call("note"), "ok", tools=[tool(lambda: made.append(1), name="note")])
    for _ in agent.steps("go"):
        break
    assert (made, len(agent.model.requests)) == ([1], 1)
    for event in agent.events("go"):
        if isinstance(event, events.ToolCalled):
            break
    assert made == [1]


def test_an_error_reaches_the_reader(make):
    with pytest.raises(HubError, match="script has 1 turns"):
        list(make(call("add", a=1, b=1), tools=[add]).stream("go"))


def test_stop_cuts_off_a_model_call_of_this_caller_alone(make_hub):
    hub, release, done = make_hub(), threading.Event(), {}

    async def slow(request):
        while not release.is_set():
            await asyncio.sleep(0.01)
        return "whole"

    model = hub.add(Agent("a", model=ScriptedModel(slow))).model

    def run(who):
        done[who] = hub.as_caller(who).agents["a"].run("go")

    threads = [threading.Thread(target=run, args=[who]) for who in ("ada", "bob")]
    for thread in threads:
        thread.start()
    until(lambda: len(model.requests) == 2)
    hub.as_caller("ada").agents["a"].stop()
    threads[0].join(20)
    release.set()
    threads[1].join(20)
    assert (done["ada"].status, done["bob"].status, done["bob"].content) == ("stopped", "done", "whole")
    assert hub.as_caller("ada").agents["a"].run("again").status == "done"


def test_a_tool_knows_its_call_shares_state_and_can_stop_the_run(make):
    def note(context: ToolContext, last: bool = False) -> str:
        context.state.setdefault("seen", []).append((context.call_id, context.caller.id, context.run_name))
        if last:
            context.stop()
        return "noted"

    agent, state = make([call("note"), call("note", last=True), call("note")], "never", tools=[note]), {}
    result = agent.run("go", state=state)
    assert state["seen"] == [("call1-0", "local", "a"), ("call1-1", "local", "a")]
    assert result.status == "stopped" and "has no result" in results(result.messages)[2]
    assert list(agent.model.requests[0].tools[0]["inputSchema"]["properties"]) == ["last"]


class Person(BaseModel):
    age: int


def test_typed_output_is_repaired_once(make):
    model = ScriptedModel('{"age": "old"}', '{"age": 36}', once=True)
    assert make(model=model, output=Person).run("go").output == Person(age=36)
    assert model.requests[0].output_schema["required"] == ["age"] and "age" in model.requests[1].messages[-1].content
    assert make("[1, 2]").run("go", output=list[int]).output == [1, 2]
    with pytest.raises(OutputError):
        make("no", output=Person).run("go")


def test_single_pass_makes_one_round_of_calls(make):
    agent = make(call("add", a=1, b=2), "{result}", tools=[add], strategy="single_pass", max_iterations=1)
    assert agent.run("go").content == "3"
    assert [request.tool_choice for request in agent.model.requests] == ["auto", "none"]


def test_plan_and_execute_mends_its_plan_and_hands_results_on(make):
    plan = '```json\n{"steps": [{"task": "add"}, {"task": "double"}]}\n```'
    turns = "I will add.", plan, call("add", a=1, b=2), "got {result}", call("add", a=3, b=3), "got {result}", "Six."
    model = ScriptedModel(*turns, once=True)
    seen = list(make(model=model, tools=[add], strategy="plan_and_execute").events("(1+2)*2"))
    assert [e.text for e in seen if isinstance(e, events.Text)] == ["Six."]
    assert [m.content for m in seen[-1].result.messages] == ["(1+2)*2", "Six."]
    assert "got 3" in model.requests[4].messages[-1].content and "got 6" in model.requests[6].messages[-1].content
    with pytest.raises(HubError, match="second plan"):
        make("no plan", strategy="plan_and_execute").run("go")


def test_a_strategy_of_ones_own(make):
    async def twice(loop):
        draft = await loop.turn()
        loop.add(f"Improve {draft.content}")
        return (await loop.turn()).content

    assert make("<{result}>", strategy=twice).run("go").content == "<Improve <go>>"


def test_nested_agents_add_to_the_cost_and_share_the_budget(make):
    inner = Agent("inner", model=ScriptedModel(call("add", a=1, b=2), "{result}", cost_usd=1), tools=[add])
    model = ScriptedModel(call("helper", prompt="go"), "{result}", cost_usd=0.5)
    outer = make(model=model, tools=[inner.as_tool("helper")])
    result = outer.run("go")
    assert (result.content, result.cost_usd, result.usage.input_tokens) == ("3", 3, 40)
    assert [step.run for step in result.trace] == ["a", "helper", "helper", "helper", "a", "a"]
    with pytest.raises(LimitError, match=r"'a' has spent \$1.5 of its \$1.2"):
        outer.run("go", budget_usd=1.2)
    assert len(inner.model.requests) == 3


def test_a_model_without_a_price_is_never_free(make):
    inner = Agent("inner", model=ScriptedModel("hi", cost_usd=None))
    assert make(call("inner", prompt="go"), "{result}", tools=[inner]).run("go").cost_usd is None
    assert (
        "price of scripted is not known"
        in make(call("inner", prompt="go"), "{result}", tools=[inner]).run("go", budget_usd=9).content
    )
    assert len(inner.model.requests) == 1
    with pytest.raises(LimitError, match="not known"):
        make(Response(Message.assistant("hi"), model="fallback"), budget_usd=9).run("go")


def test_an_agent_given_as_a_tool_uses_the_hub_of_whoever_has_it(make_hub):
    hub = make_hub()
    hub.add(add)
    inner = Agent("inner", model=ScriptedModel(call("add", a=1, b=2), "{result}"), requires=["add"])
    hub.add(inner.as_tool("published"))
    outer = hub.add(Agent("outer", model=ScriptedModel(call("inner", prompt="go"), "{result}"), tools=inner))
    assert outer.run("go").content == hub.requires().call("published", prompt="go").text == "3"


def test_a_read_only_run_goes_on_from_a_history_with_the_same_tools(make):
    agent = make(call("add", a=1, b=2), "{result}", tools=[add], instructions="Mine.")
    history = [
        Message.system("Theirs."),
        Message.user("hi"),
        Message("assistant", tool_calls=(ToolCall("1", "f", ""),)),
    ]
    result = agent.run("look", messages=history, read_only=True)
    assert "may only read" in result.content and result.tool_calls_executed == []
    sent = agent.model.requests[0]
    assert sent.messages[:3] == history and sent.messages[3].tool_call_id == "1" and len(sent.tools) == 2


def test_a_history_may_be_dictionaries_of_either_shape(make):
    first = make(call("add", a=1, b=2), "{result}", tools=[add]).step("go").messages
    theirs = {
        "id": first[2].tool_call_id,
        "type": "function",
        "function": {"name": "add", "arguments": '{"a":1,"b":2}'},
    }
    ours = [message.to_json() for message in first]
    for history in (ours, [ours[0], {"role": "assistant", "content": None, "tool_calls": [theirs]}, ours[2]]):
        assert make("ok").run("more", messages=history).messages[:3] == first


def test_clone_changes_only_the_copy(make):
    agent = make("{result}", tools=[add], instructions="One.", max_iterations=3)
    twin = agent.clone(name="b", instructions="Two.")
    assert (twin.run("go").messages[0].content, agent.run("go").messages[0].content) == ("Two.", "One.")
    assert (twin.max_iterations, twin.binding, len(agent.model.requests[0].tools)) == (3, agent.binding, 2)


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"strategy": "reakt"}, "no strategy"),
        ({"tools": ["weather"]}, "under requires"),
        ({"tools": [add, add]}, "Two tools"),
        ({"tools": [{"type": "function"}]}, "cannot run it"),
        ({"hooks": [print]}, "Hooks objects"),
        ({"memory": "disk"}, "process, store"),
        ({"history": {"lats": 3}}, "no key 'lats'"),
    ],
)
def test_a_wrong_option_is_named(options, words):
    with pytest.raises(ConfigError, match=words):
        Agent("a", **options)


def test_a_wrong_option_of_a_run_is_named(make):
    with pytest.raises(ConfigError, match="Did you mean 'session_id'"):
        make("hi").run("go", session="1")


@pytest.mark.anyio
async def test_progress_tells_of_failed_calls_and_compaction(tmp_path):
    (tmp_path / "more.py").write_text(
        "from requisite_hub import Agent\n"
        "from requisite_hub.testing import ScriptedModel, call\n"
        "def setup(hub):\n"
        "    def big(): return 'x' * 9000\n"
        "    model = ScriptedModel([call('big'), call('lost')], 'Done')\n"
        "    hub.add(Agent('a', model=model, tools=[big], history={'compact': 1000}))\n"
    )
    heard = []

    async def progress(done, total, message):
        heard.append(message.partition(" from ")[0])

    async with host(write_config(tmp_path, modules=["more.py"]), "stdio", NEW) as client:
        assert text_of(await client.call_tool("a", {"prompt": "hi"}, progress_callback=progress)) == "Done"
    assert heard[1:5] == ["a: tool big", "a: tool lost", "a: tool lost failed", "a: history compacted"]


@pytest.mark.anyio
@pytest.mark.parametrize("era", [OLD, NEW])
async def test_a_host_gets_progress_and_a_conversation_that_outlives_the_process(tmp_path, era):
    (tmp_path / "more.py").write_text(
        "from requisite_hub import Agent\n"
        "from requisite_hub.testing import ScriptedModel\n"
        "def setup(hub):\n"
        "    hub.add(Agent('count', model=ScriptedModel(lambda request: str(len(request.messages)))))\n"
    )
    config, heard = write_config(tmp_path, modules=["more.py"]), []

    async def progress(done, total, message):
        heard.append(message)

    for expected in ("1", "3"):
        async with host(config, "stdio", era) as client:
            arguments = {"prompt": "hi", "conversation": "c"}
            assert text_of(await client.call_tool("count", arguments, progress_callback=progress)) == expected
            assert text_of(await client.call_tool("count", {"prompt": "hi", "conversation": ""})) == "1"
    assert "count: model scripted" in heard


def test_a_tool_asks_the_user_through_the_agents_callback(make):
    def name(context: ToolContext) -> object:
        return context.ask("Who are you?")

    turns = call("name"), "{result}"
    assert (
        make(*turns, tools=[name], ask=lambda text, _: {"answer": text}).run("go").content
        == '{"answer":"Who are you?"}'
    )
    assert "elicitation" in make(*turns, tools=[name]).run("go").content
