"""Map, retries, typed input and output, and a state that a conversation keeps."""

import asyncio
import datetime
import enum
import json
import operator
from dataclasses import dataclass
from typing import Annotated

import pytest
from pydantic import AfterValidator, BaseModel, Field, SecretStr

from requisite_hub import (
    END,
    START,
    Agent,
    Ask,
    BudgetError,
    Call,
    ConfigError,
    Graph,
    Map,
    Permission,
    RunError,
    Text,
    ToolContext,
    Unavailable,
    Update,
    Workflow,
    WorkflowError,
    tool,
)
from requisite_hub.cli.call import read_arguments
from requisite_hub.core import retrying
from requisite_hub.testing import ScriptedModel, call
from tests.support.hubs import cli, write_config

READS = Permission.READ_ONLY
durably = pytest.mark.parametrize("durable", [False, pytest.param(True, marks=pytest.mark.slow)])


@pytest.fixture(autouse=True)
def short_pauses(monkeypatch):
    monkeypatch.setattr(retrying, "_FIRST_PAUSE", 0.001)


def one_node(function, **options):
    return Graph("g", **options).add_node("n", function).add_edge(START, "n").add_edge("n", END)


def failing(times, error=ConnectionError):
    def flaky(text: str) -> str:
        flaky.calls += 1
        if flaky.calls <= times:
            raise error("503")
        return text

    flaky.calls = 0
    return flaky


@durably
def test_a_map_answers_in_order_with_so_many_at_once(hub, durable):
    going, most = set(), []

    async def double(number):
        going.add(number)
        most.append(len(going))
        await asyncio.sleep(0.002 * (9 - number))
        going.remove(number)
        return number * 2

    flow = hub.add(Workflow("w", durable=durable).add(Map(double, over="{numbers}", at_once=3)))
    assert flow.run({"numbers": list(range(9))}).output["double"] == [2 * number for number in range(9)]
    assert max(most) == 3 or (durable and max(most) < 3)
    assert flow.run({"numbers": []}).content == "[]"


@durably
def test_each_item_is_an_agents_prompt_and_its_cost_the_runs(hub, durable):
    reader = Agent("reader", model=ScriptedModel("Read {result}", cost_usd=1))
    flow = Workflow("w", durable=durable).add(lambda _: [{"id": 1}, {"id": 2}], name="find")
    result = hub.add(flow.add(Map(reader), prompt="{item.id} for {prompt}")).run("Ada")
    assert (json.loads(result.content), result.cost_usd) == (["Read 1 for Ada", "Read 2 for Ada"], 2)


def test_a_workflows_events_hold_its_agents_words_and_not_those_of_their_tools(hub):
    helper = Agent("helper", model=ScriptedModel("private"))
    reader = Agent("reader", model=ScriptedModel(call("helper", prompt="x"), "Read."), tools=[helper])
    seen = list(hub.add(Workflow("w").add(Map(reader, over="{docs}"))).events({"docs": ["a", "b"]}))
    words = [event for event in seen if isinstance(event, Text)]
    assert [(event.agent, event.text) for event in words] == [("reader", "Read.")] * 2
    assert len({event.run_id for event in words}) == 2 and isinstance(seen[-2], Update)


@durably
def test_a_failed_item_fails_the_map_or_is_collected(hub, durable):
    taken = []

    def invert(number):
        taken.append(number)
        return 1 / number

    def flow(**options):
        return hub.add(Workflow("w", durable=durable).add(Map(invert, over="{numbers}", at_once=1, **options)))

    with pytest.raises(WorkflowError, match=r"item 2 of 3.*ZeroDivisionError"):
        flow().run({"numbers": [1, 0, 2]})
    assert taken == [1, 0]
    first, failed, last = flow(on_error="collect").run({"numbers": [1, 0, 2]}).output["invert"]
    assert (first, last) == (1, 0.5) and "ZeroDivisionError" in failed["error"]


def test_a_spent_budget_ends_a_map_that_collects(hub):
    reader = Agent("reader", model=ScriptedModel("ok", cost_usd=1))
    flow = hub.add(Workflow("w", budget_usd=2).add(Map(reader, over="{docs}", at_once=1, on_error="collect")))
    with pytest.raises(BudgetError) as caught:
        flow.run({"docs": list("abcde")})
    assert caught.value.partial.cost_usd == 2


def test_a_map_says_what_is_no_list(hub):
    with pytest.raises(ConfigError, match="one placeholder"):
        Map(str.upper, over="docs")
    with pytest.raises(WorkflowError, match="Name one of its keys: docs"):
        hub.add(Workflow("w").add(Map(str.upper, over="{found}"))).run({"found": {"docs": []}})


@pytest.mark.parametrize(
    ("options", "error", "calls"),
    [
        ({"permission": READS}, ConnectionError, 3),
        ({"annotations": {"idempotentHint": True}}, ConnectionError, 3),
        ({}, Unavailable, 3),
        ({}, ConnectionError, 1),
    ],
)
def test_a_tool_is_retried_only_if_that_is_safe(hub, options, error, calls):
    flaky = failing(2, error)
    hub.add(tool(flaky, retries=3, **options))
    assert (hub.requires("flaky").call("flaky", text="ok").is_error, flaky.calls) == (calls == 1, calls)


@durably
def test_a_step_is_retried_until_it_may_have_changed_something(hub, durable):
    def run(step, **options):
        return hub.add(Workflow("w", durable=durable).add(step, retries=2, **options)).run("ok").content

    assert run(failing(2), permission=READS) == run(tool(failing(2), permission=READS)) == "ok"
    assert run(tool(failing(2, Unavailable))) == "ok"
    for flaky, options, calls in ((failing(3), {"permission": READS}, 3), (failing(1), {}, 1)):
        with pytest.raises(WorkflowError, match="503"):
            run(flaky, **options)
        assert flaky.calls == calls
    sent = []
    model = ScriptedModel(call("send"), once=True)
    with pytest.raises(Exception, match="script has"):
        run(Agent("a", model=model, tools=[tool(lambda: sent.append(1), name="send")]))
    assert (sent, len(model.requests)) == ([1], 2)


class Job(BaseModel):
    folder: str
    limit: int = 2


@dataclass
class Report:
    count: int


@durably
def test_typed_input_and_output_are_the_tools_schemas(hub, durable):
    editor = Agent("editor", model=ScriptedModel('{"count": {result}}'))
    flow = hub.add(Workflow("digest", input=Job, output=Report, durable=durable).add(editor, prompt="{limit}"))
    assert flow.run(Job(folder="a")).output == flow.run({"folder": "a"}).output == Report(2)
    assert editor.model.requests[0].output_schema["required"] == ["count"]
    tools = hub.requires("digest")
    assert list(tools.definitions[0]["inputSchema"]["properties"]) == ["folder", "limit"]
    assert tools.call("digest", folder="a", limit=5).structured == {"count": 5}
    assert tools.call("digest", prompt="a").error_kind == "invalid_arguments"
    for wrong, why in (({"folder": "a", "limt": 1}, "no field 'limt'"), ({"limit": 1}, "folder: Field required")):
        with pytest.raises(ConfigError, match=why):
            flow.run(wrong)
    outer = Workflow("outer").add(lambda _: {"folder": "a", "limit": 7}).add(flow).add(str, prompt="{digest.count}")
    assert hub.add(outer).run("go").content == "7"


def test_an_answer_that_is_not_the_output_fails_the_run(hub):
    assert hub.add(one_node(lambda state: {"count": 3, "more": 1}, output=Report)).run({}).output == Report(3)
    with pytest.raises(WorkflowError, match=r"without its output.*count"):
        hub.add(one_node(lambda state: {"count": "many"}, output=Report)).run({})
    for flow in (Workflow("w", input=Job, output=Job), Workflow("w", input=Job, output={"count": "integer"})):
        with pytest.raises(WorkflowError, match="without its output"):
            hub.add(flow.add(lambda text: "It went wrong.")).run({"folder": "a"})


class Cents(BaseModel, strict=True):
    day: datetime.date
    amount: Annotated[int, AfterValidator(lambda euros: euros * 100)]


def test_an_input_or_output_is_validated_once(hub):
    price = Cents(day=datetime.date(2027, 1, 1), amount=1)
    flow = hub.add(Workflow("w", input=Cents, output=str).add(str, prompt="{amount}"))
    assert flow.run(price).output == flow.run({"day": "2027-01-01", "amount": 1}).output == "100"
    assert hub.add(Workflow("v", output=Cents).add(lambda text: price)).run("go").output.amount == 100


def test_a_mapped_function_that_returns_none_gives_null(hub):
    inner = Workflow("inner", input={"id": "integer"}).add(str, prompt="#{id}")
    assert (
        hub.add(Workflow("w").add(Map(lambda number: number if number > 1 else None))).run("[1, 2]").content
        == "[null,2]"
    )
    assert hub.add(Workflow("w").add(Map(inner))).run("[1, 2]").content == '["#1","#2"]'


@pytest.mark.slow
def test_the_config_has_them_all_and_run_takes_fields(tmp_path):
    (tmp_path / "tools.py").write_text(
        "from requisite_hub import Permission, tool\n"
        "def setup(hub):\n"
        "    hub.add(tool(lambda folder: {'docs': [folder, 'b']}, name='list_docs', permission=Permission.READ_ONLY))\n"
        "    hub.add(tool(lambda text, times=1: text * times, name='repeat'))\n"
        "    hub.add(tool(lambda texts: {'texts': texts}, name='gather'))\n"
    )
    steps = [
        {"call": "list_docs", "args": {"folder": "{folder}"}, "retries": 3},
        {"map": "{list_docs.docs}", "call": "repeat", "args": {"text": "{item}", "times": "{limit?}"}, "at_once": 2},
        {"call": "gather", "args": {"texts": "{repeat}"}},
    ]
    digest = {"input": {"folder": "string", "limit": "integer?"}, "output": {"texts": "string[]"}, "steps": steps}
    config = write_config(tmp_path, modules=["tools.py"], workflows={"digest": digest})
    done = cli("run", "digest", "folder=007", "limit=2", "--config", config)
    assert json.loads(done.stdout) == {"texts": ["007007", "bb"]}, done.stderr
    assert "folder" in cli("run", "digest", "--config", config).stderr


@pytest.mark.parametrize(
    ("workflow", "why"),
    [
        ({"steps": [{"call": "x", "at_once": 2}]}, "a step with map"),
        ({"steps": [{"call": "x", "map": "{docs}"}]}, "{docs} is not the prompt"),
        ({"steps": [{"call": "x"}], "schedule": {"cron": "0 2 * * *"}}, "durable: true"),
        ({"steps": [{"call": "x"}], "input": {"n": "int"}}, "Did you mean 'integer'|not a type"),
        (
            {"steps": [{"call": "x"}], "input": {"n": "integer"}, "durable": True, "schedule": {"cron": "0 2 * * *"}},
            "does not fit",
        ),
    ],
)
def test_a_slip_in_the_config_is_found_when_it_is_read(make_hub, workflow, why):
    with pytest.raises(ConfigError, match=why):
        make_hub(workflows={"w": workflow})


@durably
def test_a_graph_remembers_its_state_in_a_conversation(make_hub, durable):
    hub = make_hub()

    def add(state):
        return {"cart": [state["prompt"]], "turns": state.get("turns", 0) + 1, "answer": "Added."}

    hub.add(one_node(add, reducers={"cart": operator.add}, remember=True, durable=durable))
    ada, bob = (hub.as_caller(name).workflows["g"] for name in ("ada", "bob"))
    ada.run("tea", session_id="s")
    assert ada.run("jam", session_id="s").output == {
        "prompt": "jam",
        "cart": ["tea", "jam"],
        "turns": 2,
        "answer": "Added.",
    }
    assert [flow.run("ink", session_id=id).output["cart"] for flow, id in ((bob, "s"), (ada, "t"), (ada, None))] == [
        ["ink"]
    ] * 3
    ada.forget("s")
    assert ada.run("tea", session_id="s").output["cart"] == ["tea"]


@pytest.mark.slow
@pytest.mark.parametrize("value", [b"hi", datetime.date(2027, 1, 1), {7}, {7: "x"}, (1, 2), float("nan"), Report(1)])
def test_a_durable_run_refuses_what_would_not_come_back_equal(hub, value):
    with pytest.raises(WorkflowError, match="cannot store: under 'value'"):
        hub.add(one_node(lambda state: {"value": [value]}, durable=True)).run({})
    with pytest.raises(ConfigError, match="not JSON"):
        hub.add(one_node(lambda state: None, durable=True)).run({"value": value})

    def keep(context: ToolContext) -> None:
        context.state["value"] = value

    with pytest.raises(RunError, match="cannot store"):
        hub.add(Agent("a", model=ScriptedModel(call("keep"), "ok"), tools=[keep], durable=True)).run("go")


@durably
def test_a_no_ends_a_list_of_steps_unless_a_later_one_reads_it(hub, durable):
    sent = []

    def mail(name, **options):
        flow = Workflow(name, durable=durable).add(str.upper).add(Ask("Send?", {"ok": "boolean"}))
        return hub.add(flow.add(sent.append, name="send", **options))

    with pytest.raises(WorkflowError, match="answered with no"):
        mail("a").run("dear all").resume(False)
    mail("b").run("dear all").resume(True)
    mail("c", prompt="{ask.ok} {answer}").run("dear all").resume(False)
    assert sent == ["DEAR ALL", "false DEAR ALL"]


def test_a_null_argument_arrives_and_an_absent_one_does_not(hub):
    hub.add(tool(lambda **given: json.dumps(given), name="echo"))
    flow = hub.add(Workflow("w").add(Call("echo", a="{a}", b="{b?}", c=["{b?}", "{a}"])))
    assert json.loads(flow.run({"a": None}).content) == {"a": None, "c": [None]}


def test_a_draft_that_was_never_approved_is_marked(hub):
    flow = hub.add(Workflow("polish").reflection(1).add(Agent("writer", model=ScriptedModel("No."))))
    assert "not approved" in flow.run("go").caveat
    assert "not approved" in hub.requires("polish").call("polish", prompt="go").text


def test_text_is_read_as_json_only_for_a_field_that_takes_no_text(hub):
    class Year(enum.StrEnum):
        THIS = "2027"

    class Report(BaseModel):
        year: Year

    class Pages(BaseModel):
        pages: list[int] | None

    report = hub.add(Workflow("report", input=Report).add(str, prompt="{year}"))
    assert report.run("2027").output["year"] == "2027"
    assert read_arguments(("year=2027",), report.tool_definition()["inputSchema"]) == {"year": "2027"}
    assert hub.add(Workflow("print", input=Pages).add(str)).run("[1, 2]").output["pages"] == [1, 2]


def test_an_input_may_contain_itself(hub):
    class Part(BaseModel):
        name: str
        parts: list["Part"] = []

    hub.add(Workflow("build", input=Part).add(str, prompt="{parts.0.name}"))
    assert hub.requires("build").call("build", name="bike", parts=[{"name": "wheel"}]).text == "wheel"


def test_a_field_that_the_steps_would_not_get_is_refused():
    class Line(BaseModel):
        discount: int = Field(0, exclude=True)

    class Order(BaseModel):
        lines: list[Line]

    with pytest.raises(ConfigError, match="exclude=True"):
        Workflow("order", input=Order)


def test_a_secret_field_is_refused_since_the_steps_would_get_asterisks():
    class Login(BaseModel):
        password: SecretStr | None = None

    with pytest.raises(ConfigError, match="secret field"):
        Workflow("login", input=Login)
