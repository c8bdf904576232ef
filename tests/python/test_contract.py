"""What every run promises: an agent's or a workflow's, plain or durable, here or through `Hub.connect`."""

import os
from dataclasses import dataclass

import mcp
import pytest

from requisite_hub import (
    AnswerError,
    Call,
    ConfigError,
    Finished,
    Hub,
    HubError,
    Question,
    RunHandle,
    Started,
    Text,
    ToolCalled,
    Workflow,
)
from tests.support import contract
from tests.support.contract import Reply
from tests.support.hubs import OLD, http_hub, until, write_config


@pytest.fixture(scope="module")
def served(tmp_path_factory):
    folder = tmp_path_factory.mktemp("served")
    environment = os.environ | {"REQUISITE_HUB_HOME": str(folder), "REQUISITE_HUB_EMBEDDINGS": "off"}
    with http_hub(write_config(folder, modules=[contract.__file__]), env=environment) as process:
        yield process.url


@dataclass
class Form:
    hub: Hub
    kind: str
    durable: bool
    remote: bool

    def __getitem__(self, name):
        found = self.hub.agents if self.kind == "agent" else self.hub.workflows
        return found[f"{name}_{self.kind}_{'durable' if self.durable else 'plain'}"]


FORMS = [
    pytest.param((kind, durable, remote), id=f"{kind}-{how}-{where}", marks=[pytest.mark.slow] * (durable or remote))
    for kind in ("agent", "workflow")
    for how, durable in (("plain", False), ("durable", True))
    for where, remote in (("here", False), ("remote", True))
]


@pytest.fixture(params=FORMS)
def form(request):
    kind, durable, remote = request.param
    with Hub.connect(request.getfixturevalue("served")) if remote else Hub() as hub:
        if not remote:
            contract.setup(hub)
        yield Form(hub, kind, durable, remote)


def test_a_run_gives_its_answer_with_what_it_did_and_cost(form):
    result = form["answers"].run("go", session_id="chat")
    assert (result.status, result.content, result.tool_calls_executed) == ("done", "Seen in chat.", ["look"])
    assert (result.usage.total_tokens, result.cost_usd, result.question) == (30, 1.0, None)
    with pytest.raises(HubError, match="waits for nothing"):
        result.resume(True)


def test_the_handle_and_the_events_name_the_same_run(form):
    run = form["answers"].start("go")
    first, *between, last = run.events()
    assert isinstance(run, RunHandle) and first == Started(run.id) and isinstance(last, Finished)
    assert (last.result.run_id, last.result.content) == (run.id, run.result().content)
    if not form.remote:
        assert "".join(event.text for event in between if isinstance(event, Text)) == "Seen in None."
        assert [event.call.name for event in between if isinstance(event, ToolCalled)] == ["look"]
    if form.durable and not form.remote:
        assert form.hub.runs.show(run.id)["status"] == "done"


def test_a_typed_answer_is_typed_and_published_so(form):
    typed = form["typed"]
    assert typed.run("go", output=Reply).output == Reply(text="hi")
    assert typed.run("go").output == ({"text": "hi"} if form.remote else Reply(text="hi"))
    tools = form.hub.requires(typed.name)
    assert "text" in tools.definitions[0]["outputSchema"]["properties"]
    assert tools.call(typed.name, prompt="go").structured == {"text": "hi"}


def test_a_question_comes_back_as_a_result_that_can_be_resumed(form):
    paused = form["asks"].run("go")
    assert paused.status == "waiting" and paused.question.endswith("Who is it for?")
    assert isinstance(paused.waiting_for[0], Question) and list(paused.schema["properties"]) == ["answer"]
    with pytest.raises(AnswerError, match="does not fit"):
        paused.resume({"answer": "Ada", "more": 1})
    done = paused.resume("Ada")
    assert (done.status, done.content, done.run_id) == ("done", "for Ada", paused.run_id)
    with pytest.raises(AnswerError):
        paused.resume("Bob")


@pytest.mark.anyio
async def test_the_async_forms_do_the_same(form):
    run = await form["asks"].astart("go")
    *_, last = [event async for event in run.aevents()]
    assert (await last.result.aresume("Ada")).content == (await run.aresult()).content == "for Ada"
    assert (await form["answers"].arun("go")).content == "Seen in None."


def test_an_approval_waits_in_a_durable_run_and_is_denied_in_a_plain_one(form):
    result = form["pays"].run("go")
    if form.durable:
        assert (result.status, result.waiting_for[0].kind, result.usage.total_tokens) == ("waiting", "approval", 15)
        assert "requisite-hub" not in result.content
        assert result.resume(True).content == "paid"
        result = form["pays"].run("go").resume(False)
    assert result.status == "done" and "approval" in result.content


def test_a_run_is_stopped_while_it_works_or_waits(form, tmp_path):
    run = form["hangs"].start(str(tmp_path / "begun"))
    until((tmp_path / "begun").exists)
    run.stop()
    assert run.result().status == "stopped"
    waiting = form["asks"].start("go")
    paused = waiting.result()
    paused.stop()
    assert waiting.result().status == "stopped"
    with pytest.raises(AnswerError):
        paused.resume("Ada")


def test_an_agent_or_workflow_stops_its_own_runs(form, tmp_path):
    hangs = form["hangs"]
    run = hangs.start(str(tmp_path / "begun"))
    until((tmp_path / "begun").exists)
    hangs.stop()
    assert run.result().status == "stopped"
    if form.durable and not form.remote:
        assert form.hub.runs.show(run.id)["status"] == "cancelled"


def test_a_failure_raises_and_a_cut_answer_is_never_done(form):
    with pytest.raises(HubError, match="script has 1 turns"):
        form["fails"].run("go")
    if form.kind == "agent":
        result = form["cut"].run("go")
        assert (result.status, result.content) == ("truncated", "Once up")
    else:
        with pytest.raises(HubError, match="incomplete"):
            form["cut"].run("go")


def test_a_budget_and_read_only_hold(form, tmp_path):
    with pytest.raises(HubError, match="budget_usd"):
        form["answers"].run("go", budget_usd=0.25)
    try:
        form["notes"].run(str(tmp_path / "notes"), read_only=True)
    except HubError:
        assert form.kind == "workflow"
    assert not (tmp_path / "notes").exists()


def test_a_key_starts_a_durable_run_once(form, tmp_path):
    path, key = str(tmp_path / "notes"), f"order-{tmp_path.name}"
    if not form.durable:
        with pytest.raises(ConfigError, match="durable=True"):
            form["notes"].run(path, key=key)
        return
    first, again = (form["notes"].run(path, key=key) for _ in range(2))
    assert (again.run_id, again.content, (tmp_path / "notes").read_text()) == (first.run_id, "noted", "x")
    with pytest.raises(HubError, match="key"):
        form["notes"].run(f"{path}2", key=key)


def test_an_option_is_honoured_or_refused_by_name(form):
    with pytest.raises(ConfigError, match="Did you mean 'session_id'"):
        form["answers"].run("go", sesion_id="x")
    history = [{"role": "user", "content": "Earlier."}, {"role": "assistant", "content": "Yes."}]
    for option, value in {"messages": history, "instructions": "Be brief."}.items():
        if form.kind == "workflow" or form.remote:
            with pytest.raises(ConfigError, match=f"'{option}'"):
                form["answers"].run("go", **{option: value})
        else:
            assert form["answers"].run("go", **{option: value}).messages[0].content in ("Earlier.", "Be brief.")


def test_any_form_can_be_a_step(form):
    with Hub() as own:
        hub = own if form.remote else form.hub
        flow = Workflow("w").add(form["typed"], name="reply").add(str.upper, prompt="{reply.text}")
        assert hub.add(flow).run("go").content == "HI"


@pytest.mark.slow
def test_a_call_step_waits_for_another_hubs_run(served):
    published = []
    with Hub() as hub, Hub.connect(served) as reviewer:
        hub.add_server("b", url=served)
        flow = Workflow("w").add(Call("b_asks_workflow_durable", prompt="{prompt}")).add(published.append, name="post")
        ended = []
        hub.events.subscribe(lambda event: ended.append(event.data), "call")
        run = hub.add(flow).start("the report")
        until(lambda: ended)
        assert not published
        run.stop()
        step = hub.add(Workflow("v").add(reviewer.workflows["asks_workflow_durable"]).add(str.upper))
        assert (step.run("go").resume("Ada").content, published) == ("FOR ADA", [])


@pytest.mark.slow
@pytest.mark.anyio
async def test_the_official_client_takes_a_typed_answer_and_a_typed_runs_id(served):
    async with mcp.Client(served, mode=OLD) as client:
        for name in ("typed_agent_plain", "typed_agent_durable", "typed_workflow_durable"):
            assert (await client.call_tool(name, {"prompt": "go"})).structured_content == {"text": "hi"}
        waiting = await client.call_tool("typed_and_waiting", {"prompt": "go"})
        assert waiting.structured_content["status"] in ("running", "waiting")
