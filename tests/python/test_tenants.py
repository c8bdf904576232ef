"""One user's work never becomes another's or the owner's, and what is theirs can be found and deleted."""

import asyncio
import contextvars
import threading
import urllib.request
import wsgiref.simple_server
from concurrent.futures import ThreadPoolExecutor

import anyio.to_thread
import pytest

from requisite_hub import END, START, Agent, ConfigError, Graph, Hooks, Hub, Permission, ToolContext, Workflow, tool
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


def test_a_thread_that_outlives_its_tool_is_refused_too(hub):
    returned = threading.Event()
    later = []

    with ThreadPoolExecutor() as pool:

        @hub.add
        def work() -> None:
            later.append(pool.submit(lambda: returned.wait(20) and WAYS["run"](hub)))

        hub.as_caller("ada").requires("work").call("work")
        returned.set()
    assert "context.bind" in str(later[0].exception())


def test_a_bound_async_function_keeps_the_caller_on_a_loop_of_its_own(hub):
    @hub.add
    def work(context: ToolContext) -> str:
        bound = context.bind(asks_who().arun)
        return in_a_pool(lambda: asyncio.run(bound("x")).content)

    assert hub.as_caller("ada").requires("work").call("work").text == "ada"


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
    release.set()
    running.result()
    assert in_a_pool(own) == "local"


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
