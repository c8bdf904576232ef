"""One user's work never becomes another's or the owner's, and what is theirs can be found and deleted."""

import asyncio
import contextlib
import contextvars
import json
import threading
import urllib.request
import wsgiref.simple_server
from concurrent.futures import ThreadPoolExecutor

import anyio.to_thread
import pytest
from starlette.background import BackgroundTasks

from requisite_hub import (
    END,
    START,
    Agent,
    Ask,
    BudgetError,
    CapabilityError,
    ConfigError,
    Graph,
    Hooks,
    Hub,
    Permission,
    PromptTemplate,
    Result,
    Tool,
    ToolContext,
    Workflow,
    tool,
)
from requisite_hub._runtime import files, portal
from requisite_hub.core.usage import Usage
from requisite_hub.models.messages import Message, Response, ToolCall
from requisite_hub.testing import ScriptedModel, call
from tests.support.hubs import http_hub, write_config


@tool(permission=Permission.READ_ONLY)
def who(context: ToolContext) -> str:
    return context.caller.id


def asks_who(name="inner"):
    return Agent(name, model=ScriptedModel(call("who"), "{result}"), tools=[who])


@pytest.fixture
def hub():
    with Hub() as hub:
        hub.add(who)
        yield hub


def in_a_pool(work):
    with ThreadPoolExecutor() as pool:
        try:
            return pool.submit(work).result()
        except ConfigError as error:
            return str(error)


WAYS = {
    "run": lambda hub: hub.add(asks_who()).run("x").content,
    "no hub": lambda hub: asks_who().run("x").content,
    "own loop": lambda hub: asyncio.run(hub.add(asks_who()).arun("x")).content,
    "stream": lambda hub: "".join(hub.add(asks_who()).stream("x")),
    "call": lambda hub: hub.requires("who").call("who").text,
}


@pytest.mark.parametrize("way", WAYS)
@pytest.mark.parametrize("place", ["tool", "node", "hook"])
def test_a_thread_of_users_code_is_refused_the_owners_rights_and_can_be_given_the_callers(hub, place, way):
    seen = []

    def work(context: ToolContext) -> None:
        seen.append(in_a_pool(lambda: WAYS[way](hub)))
        seen.append(in_a_pool(context.bind(lambda: WAYS[way](hub))))

    def node(text, context: ToolContext):
        work(context)

    hooks = Hooks(before_run=lambda context, prompt: work(context))
    outer = {
        "tool": Agent("outer", model=ScriptedModel(call("work"), "ok"), tools=[work]),
        "node": Workflow("outer").add(node),
        "hook": Agent("outer", model=ScriptedModel("ok"), hooks=hooks),
    }
    hub.add(outer[place])
    ada = hub.as_caller("ada")
    {**ada.agents, **ada.workflows}["outer"].run("go")
    assert "context.bind(function)" in seen[0] and seen[1] == "ada"


@pytest.mark.parametrize("way", WAYS)
def test_a_job_that_an_older_worker_takes_up_after_its_tool_has_returned_is_not_the_owners(hub, way):
    returned, later = threading.Event(), []

    with ThreadPoolExecutor(1) as pool:
        assert pool.submit(WAYS[way], hub).result() == "local"
        pool.submit(returned.wait, 20)

        @hub.add
        def work(context: ToolContext) -> None:
            later.extend(pool.submit(job, hub) for job in (WAYS[way], context.bind(WAYS[way])))

        hub.as_caller("ada").requires("work").call("work")
        returned.set()
    assert "context.bind" in str(later[0].exception()) and later[1].result() == "ada"


def test_workers_stay_the_owners_where_no_function_has_run_for_anyone_else(hub):
    hub.add_server("math", builtin="calculator")
    assert not hub.as_caller("ada").requires().call("hub_status").is_error
    assert not hub.as_caller("ada").requires("math").call("math_calculator", expression="1+1").is_error
    hub.requires("who").call("who")
    assert in_a_pool(lambda: WAYS["call"](hub)) == "local"


class WhoInside(Tool):
    def __init__(self):
        self.definition = {"name": "work", "inputSchema": {"type": "object"}}

    async def call(self, arguments, context):
        return Result.of_text((await asks_who().arun("x")).content)


def test_a_tool_class_and_the_tools_taken_from_a_handle_keep_the_caller(hub):
    hub.add(WhoInside())
    hub.add(Agent("outer", model=ScriptedModel(call("who"), "{result}"), tools=list(hub.requires("who"))))
    ada = hub.as_caller("ada")
    assert ada.requires().call("work").text == ada.agents["outer"].run("x").content == "ada"


def test_the_hub_inside_a_tool_is_its_callers():
    with Hub(profiles={"p": {"allow": ["look", "who", "open", "greeting"]}}) as hub:
        hub.add(who)
        hub.add(tool(lambda: "", name="payroll"))
        hub.add(asks_who("open")), hub.add(asks_who("closed"))
        hub.add(PromptTemplate("Hi.", name="greeting")), hub.add(PromptTemplate("Psst.", name="private"))
        hub.add_server("broken", command="no-such-program")

        @hub.add
        def look(as_owner: bool) -> list:
            seen = hub.as_owner() if as_owner else hub
            status = "no-such-program" in str(seen.status(wait=20))
            return [seen.caller.id, [*seen.agents], [*seen.templates], "payroll" in seen.requires(), status]

        tools = hub.as_caller("ada", profile="p").requires()
        assert json.loads(tools.call("look", as_owner=False).text) == ["ada", ["open"], ["greeting"], False, False]
        everything = ["local", ["open", "closed"], ["greeting", "private"], True, True]
        assert json.loads(tools.call("look", as_owner=True).text) == everything


@pytest.mark.slow
def test_runs_and_erasing_inside_a_tool_are_its_callers(make_hub):
    hub = make_hub()
    hub.add(Workflow("job", durable=True).add(Ask("Well?")))
    runs = {name: hub.as_caller(name).workflows["job"].run("go").run_id for name in ("ada", "bob")}
    hub.add(tool(lambda: [run["caller"] for run in hub.runs.list()], name="listing"))
    hub.add(tool(lambda: hub.runs.cancel(runs["bob"]), name="cancel"))
    hub.add(tool(lambda: hub.erase(), name="leave"))
    tools = hub.as_caller("ada").requires()
    assert tools.call("listing").text == '["ada"]' and tools.call("cancel").is_error
    assert "hub.as_owner()" in in_a_pool(hub.runs.list)
    assert len(in_a_pool(hub.as_owner().runs.list)) == 2
    tools.call("leave")
    assert [(run["caller"], run["status"]) for run in hub.runs.list()] == [("bob", "waiting")]


def test_a_bound_async_function_keeps_the_caller_on_a_loop_of_its_own(hub):
    @hub.add
    def work(context: ToolContext) -> str:
        bound = context.bind(asks_who().arun)
        return in_a_pool(lambda: asyncio.run(bound("x")).content)

    assert hub.as_caller("ada").requires("work").call("work").text == "ada"


def test_a_bound_async_function_is_still_one_to_whoever_runs_jobs(hub):
    jobs = BackgroundTasks()
    seen = []

    async def job():
        seen.append(hub.caller.id)

    @hub.add
    def work(context: ToolContext) -> None:
        jobs.add_task(context.bind(job))

    hub.as_caller("ada").requires().call("work")
    asyncio.run(jobs())
    assert seen == ["ada"]


@pytest.mark.parametrize("place", ["langchain", "strategy"])
def test_a_pool_is_not_the_owners_in_another_frameworks_tool_or_a_strategy(hub, place):
    from langchain_core.tools import tool as langchain_tool

    @langchain_tool
    def work() -> str:
        """Asks who."""
        return in_a_pool(lambda: WAYS["call"](hub))

    async def strategy(loop):
        return await asyncio.to_thread(work.func)

    model = ScriptedModel(call("work"), "{result}")
    hub.add(Agent("outer", model=model, **({"tools": [work]} if place == "langchain" else {"strategy": strategy})))
    assert "context.bind(function)" in hub.as_caller("ada").agents["outer"].run("x").content


def leaving_a_job(hub, job, **options):
    """Runs an agent whose tool hands over a job, and returns that job."""
    jobs = []

    @tool(permission=Permission.READ_ONLY)
    def hand_over(context: ToolContext) -> None:
        jobs.append(context.bind(job))

    model = ScriptedModel(call("hand_over"), "ok", cost_usd=1)
    hub.add(Agent("outer", model=model, tools=[hand_over], **options))
    hub.as_caller("ada").agents["outer"].run("x")
    return jobs[0]


@pytest.mark.slow
@pytest.mark.parametrize("durable", [False, True])
@pytest.mark.parametrize(
    "rule",
    [
        {"policy": lambda use: use.name != "wipe"},
        {"policy": "careful"},
        {"hooks": Hooks(before_tool=lambda use: use.name != "wipe")},
    ],
)
def test_a_job_that_outlives_its_run_is_still_under_its_policy_and_hooks(make_hub, rule, durable):
    hub = make_hub(profiles={"careful": {"deny": ["wipe"]}})
    wiped = []
    hub.add(tool(lambda: wiped.append(True), name="wipe"))
    hub.add(who)
    model = ScriptedModel(call("wipe"), call("who"), "{result}")
    inner = hub.add(Agent("inner", model=model, requires=["*"], durable=durable))

    def job():
        with contextlib.suppress(CapabilityError):
            hub.requires().call("wipe")
        return inner.run("x").content

    assert leaving_a_job(hub, job, durable=durable, **rule)() == "ada" and not wiped


@pytest.mark.slow
@pytest.mark.parametrize("durable", [False, True])
@pytest.mark.parametrize("verdict", [False, True])
def test_a_job_that_outlives_its_run_is_still_put_to_its_agents_callback(make_hub, verdict, durable):
    hub = make_hub()
    hub.engine.approvals.callback = lambda _: not verdict
    paid = []
    hub.add(tool(lambda: paid.append(True), name="pay", permission=Permission.DANGEROUS))
    inner = hub.add(Agent("inner", model=ScriptedModel(call("pay"), "ok"), requires=["pay"], durable=durable))

    def job():
        hub.requires().call("pay")
        return inner.run("x").status

    assert leaving_a_job(hub, job, durable=durable, approve=lambda _: verdict)() == "done"
    assert len(paid) == 2 * verdict


def test_jobs_that_outlive_their_run_share_the_rest_of_its_budget(hub):
    inner = Agent("inner", model=ScriptedModel("ok", cost_usd=1))
    job = leaving_a_job(hub, lambda: inner.run("x").content, budget_usd=4)
    assert job() == job() == "ok"
    with pytest.raises(BudgetError, match="'outer' has spent"):
        job()


def test_a_bound_stream_is_its_callers_whoever_reads_it(hub):
    async def read(pieces):
        return [piece async for piece in pieces]

    assert list(leaving_a_job(hub, asks_who().stream)("x")) == ["ada"]
    assert asyncio.run(read(leaving_a_job(hub, asks_who().astream)("x"))) == ["ada"]


@pytest.mark.slow
@pytest.mark.parametrize("durable", [False, True])
def test_erasing_inside_one_of_the_users_runs_is_refused_at_once(make_hub, durable):
    hub = make_hub()

    async def leave() -> None:
        await (hub.runs if durable else hub).aerase()

    hub.add(Agent("desk", model=ScriptedModel(call("leave"), "{result}"), tools=[leave], durable=durable))
    assert "nothing was erased" in hub.as_caller("ada").agents["desk"].run("Forget me.").content


def test_a_hubs_hook_on_a_direct_call_starts_runs_as_that_caller(hub):
    seen = []
    inner = asks_who()
    hub.add(tool(lambda: "ok", name="work"))
    hub.add(Hooks(before_tool=lambda use: seen.append(inner.run("x").content) if use.name == "work" else None))
    hub.as_caller("ada").requires("work").call("work")
    assert seen == ["ada"]


def test_the_applications_own_threads_go_on_while_a_users_tool_runs(hub):
    entered, release = threading.Event(), threading.Event()

    def linger() -> None:
        entered.set()
        release.wait(20)

    def own():
        return hub.agents["inner"].run("x").content

    def application(environ, start_response):
        start_response("200 OK", [])
        return [own().encode()]

    hub.add(asks_who())
    hub.add(Agent("slow", model=ScriptedModel(call("linger"), "ok"), tools=[linger]))
    running = hub.as_caller("ada").agents["slow"].start("x")
    assert entered.wait(20)
    with wsgiref.simple_server.make_server("127.0.0.1", 0, application) as server, ThreadPoolExecutor() as pool:
        pool.submit(server.handle_request)
        assert urllib.request.urlopen(f"http://127.0.0.1:{server.server_port}").read() == b"local"
        assert pool.submit(contextvars.copy_context().run, own).result() == "local"
    assert own() == asyncio.run(asyncio.to_thread(own)) == anyio.run(anyio.to_thread.run_sync, own) == "local"
    assert in_a_pool(lambda: hub.as_caller("nightly").agents["inner"].run("x").content) == "nightly"
    assert in_a_pool(lambda: hub.as_owner().agents["inner"].run("x").content) == "local"
    assert in_a_pool(hub.as_owner().agents["slow"].stop) is in_a_pool(hub.agents["slow"].stop) is None
    release.set()
    assert running.result().status == "done"


def test_a_whole_that_has_a_users_agent_in_it_runs_as_that_user(hub):
    owners = hub.add(asks_who())
    adas, bobs = (hub.as_caller(name).agents["inner"] for name in ("ada", "bob"))
    model = ScriptedModel(call("inner", prompt="x"), "{result}")
    for given in (adas, adas.as_tool("inner", "Says who.")):
        assert Agent("outer", model=model, tools=[given]).run("x").content == "ada"
    assert Workflow("w").add(owners).add(adas).run("x").content == "ada"
    assert adas.clone(tools=[hub.requires("who")]).run("x").content == "ada"
    with pytest.raises(ConfigError, match="one caller"):
        Workflow("w").add(adas).add(bobs)


def test_a_workflows_conversations_are_listed_and_forgotten_with_its_members(hub):
    member = Agent("member", model=ScriptedModel("ok"))
    graph = Graph("g", remember=True).add_node("n", member, retries=1).add_edge(START, "n").add_edge("n", END)
    hub.add(Workflow("w").add(member, name="first").add(graph))
    adas, bobs = (hub.as_caller(name).workflows["w"] for name in ("ada", "bob"))
    for workflow, session in ((adas, "one"), (adas, "two"), (bobs, "one")):
        workflow.run("secret", session_id=session)
    assert [each.id for each in adas.conversations()] == ["two", "one"]
    adas.forget("one")
    assert [[each.id for each in workflow.conversations()] for workflow in (adas, bobs)] == [["two"], ["one"]]
    adas.run("again", session_id="one")
    assert [len(request.messages) for request in member.model.requests[-2:]] == [1, 1]


@pytest.mark.slow
@pytest.mark.parametrize("durable", [False, True])
def test_a_step_that_begins_after_its_workflows_conversation_is_forgotten_saves_nothing(hub, durable):
    member = Agent("member", model=ScriptedModel("ok"))
    graph = Graph("g", remember=True).add_node("n", member, output="kept").add_edge(START, "n").add_edge("n", END)
    workflow = hub.add(Workflow("w", durable=durable).add(Ask("Go on?", {"ok": "boolean"})).add(member).add(graph))
    waiting = [workflow.run("secret", session_id=session) for session in ("one", "two")]
    workflow.forget("one")
    assert [result.resume({"ok": True}).status for result in waiting] == ["done", "done"]
    assert [each.id for each in workflow.conversations()] == ["two"]
    workflow.run("again", session_id="one").resume({"ok": True})
    assert [each.id for each in workflow.conversations()] == ["one", "two"]


@pytest.mark.slow
def test_a_stream_ends_with_the_question_that_its_run_waits_on(hub):
    pay = tool(lambda: "paid", name="pay", permission=Permission.DANGEROUS)
    turn = Response(Message("assistant", "Paying.", tool_calls=(ToolCall("1", "pay", "{}"),)), Usage(), 0.0, "scripted")
    agent = hub.add(Agent("a", model=ScriptedModel(turn, "ok"), tools=[pay], durable=True))
    assert "".join(agent.stream("x")).startswith("Paying.\n\nAllow a call to pay")


@pytest.mark.slow
def test_erasing_finds_the_memory_of_a_member_that_has_not_run_in_this_process(make_hub, tmp_path):
    def desk():
        hub = make_hub()
        member = Agent("member", model=ScriptedModel("ok"), memory=f"sqlite:///{tmp_path}/own.db")
        hub.add(Workflow("w").add(member))
        return hub

    with desk() as hub:
        hub.as_caller("ada").workflows["w"].run("adas-secret", session_id="one")
    assert desk().as_caller("ada").erase() == 0
    assert b"adas-secret" not in b"".join(path.read_bytes() for path in tmp_path.glob("own.db*"))


@pytest.mark.slow
@pytest.mark.parametrize("kind", ["sqlite", "postgres", "redis"])
def test_erasing_finds_what_it_can_of_format_1_and_counts_the_rest(make_hub, kind, request, caplog):
    memory = None if kind == "sqlite" else request.getfixturevalue(kind)
    hub = make_hub()
    clerk = hub.add(Agent("clerk", model=ScriptedModel("ok"), memory=memory))
    hub.add(Workflow("w", durable=True).add(clerk))
    hub.add(Workflow("plain").add(clerk))
    ada = hub.as_caller("ada")
    ada.workflows["w"].run('{"saved": 1}', session_id="of a run")
    store = hub.engine.shared.store(memory)
    record = {"id": "1", "messages": [{"role": "user", "content": '{"saved": 1}'}]}
    owned = [("ada", "of a run"), ("ada", "known/plain/clerk"), ("bob", "known")]
    for caller, session in owned:
        portal.run(store.append(files.fingerprint(hub.engine.config.project, caller, "clerk", session), record))

    def kept():
        return [len(hub.as_caller(caller).agents["clerk"].conversation(session)) for caller, session in owned]

    assert (kept(), ada.erase(), kept()) == ([1, 1, 1], 2, [0, 1, 1])
    assert "erase(conversations=" in caplog.text
    assert (ada.erase(conversations=["known"]), kept()) == (1, [0, 0, 1])


REMOTE = """
from requisite_hub import Agent
from requisite_hub.testing import ScriptedModel

def setup(hub):
    for name, durable in (("plain", False), ("durable", True)):
        model = ScriptedModel(lambda request: " ".join(m.content for m in request.messages if m.role == "user"))
        hub.add(Agent(name, model=model, durable=durable))
"""


@pytest.mark.slow
def test_the_users_of_a_connected_hub_do_not_meet_on_the_other(tmp_path):
    (tmp_path / "remote.py").write_text(REMOTE)
    with http_hub(write_config(tmp_path, modules=["./remote.py"])) as there, Hub.connect(there.url) as hub:
        ada, bob = hub.as_caller("ada"), hub.as_caller("bob")
        for name in ("plain", "durable"):
            said = [user.agents[name].run(user.caller.id, session_id="chat").content for user in (ada, bob, ada)]
            assert said == ["ada", "bob", "ada ada"]
        assert [user.agents["durable"].run(user.caller.id, key="7").content for user in (ada, bob)] == ["ada", "bob"]
        for refused in (ada.erase, ada.agents["plain"].conversations):
            with pytest.raises(ConfigError, match="there"):
                refused()
