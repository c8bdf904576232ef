"""What an application's own code gets from the hub, and what the code that it starts inherits."""

import asyncio
import threading

import psycopg
import pytest

from requisite_hub import (
    AI,
    END,
    START,
    Agent,
    Ask,
    BudgetError,
    ConfigError,
    Graph,
    Hooks,
    Hub,
    Partial,
    Permission,
    RateLimiter,
    Retriever,
    ToolContext,
    Workflow,
    tool,
)
from requisite_hub.testing import ScriptedModel, call
from tests.support.hubs import until, write_config

CUSTOMER = {"customer": {"deny": ["wipe"]}}


def one_node(function, **options):
    return Graph("outer", **options).add_node("n", function).add_edge(START, "n").add_edge("n", END)


@pytest.fixture
def hub():
    with Hub(profiles=CUSTOMER, deps={"pool": "the pool"}) as hub:
        hub.wiped = []

        @hub.add
        def wipe(context: ToolContext) -> str:
            hub.wiped.append(context.caller.id)
            return "wiped"

        yield hub


@pytest.fixture
def ada(hub):
    return hub.as_caller("ada", profile="customer", attributes={"tenant": "acme"})


@pytest.mark.parametrize("durable", [False, pytest.param(True, marks=pytest.mark.slow)])
def test_all_of_an_applications_code_gets_its_deps_caller_and_conversation(hub, ada, durable):
    seen = {}

    def note(where, context):
        seen[where] = context.deps["pool"], context.caller.attributes["tenant"], context.session_id

    def look(context: ToolContext) -> None:
        note("tool", context)

    def node(text, context: ToolContext):
        note("node", context)

    agent = Agent(
        "clerk",
        model=ScriptedModel(call("look"), "ok"),
        tools=[look],
        instructions=lambda context: note("instructions", context) or f"Serve {context.caller.id}.",
        hooks=Hooks(before_model=lambda context, request: note("hook", context)),
    )
    hub.add(Workflow("desk", durable=durable).add(node).add(agent))
    ada.workflows["desk"].run("go", session_id="chat")
    assert seen == dict.fromkeys(("node", "instructions", "hook", "tool"), ("the pool", "acme", "chat"))
    assert agent.model.requests[1].messages[0].content == "Serve ada."


@pytest.mark.parametrize("place", ["node", "async node", "tool", "hook", "host's tool"])
@pytest.mark.parametrize("added", [True, False])
def test_a_run_started_in_users_code_is_the_callers_and_inside_the_budget(hub, ada, place, added):
    inner = Agent("inner", model=ScriptedModel(call("wipe"), "{result}", cost_usd=1), requires=["*"])
    answers = []

    def delegate(*_) -> None:
        answers.append((hub.add(inner) if added else inner).run("go").content)

    async def adelegate(_):
        answers.append((await (hub.add(inner) if added else inner).arun("go")).content)

    started = tool(lambda: delegate(), name="delegate")
    if place == "host's tool":
        hub.add(started)
        ada.requires("delegate").call("delegate")
    else:
        model = ScriptedModel(call("delegate"), "ok")
        outer = {
            "node": one_node(delegate),
            "async node": one_node(adelegate),
            "tool": Agent("outer", model=model, tools=[started]),
            "hook": Agent("outer", model=ScriptedModel("ok"), hooks=Hooks(before_run=delegate)),
        }[place]
        found = ada.agents if hub.add(outer).kind == "agent" else ada.workflows
        assert found["outer"].run("go").cost_usd == 2
        with pytest.raises(BudgetError):
            found["outer"].run("go", budget_usd=0.5)
    assert "Unknown tool" in answers[0] and not hub.wiped


def test_a_call_from_a_tool_is_the_callers_unless_it_names_another(hub, ada):
    everything, service = hub.requires(), hub.as_caller("service").requires()
    hub.add(tool(lambda: everything.call("wipe").text, name="as_them"))
    hub.add(tool(lambda: service.call("wipe").text, name="as_service"))
    assert "Unknown tool" in ada.requires().call("as_them").text
    assert (ada.requires().call("as_service").text, hub.wiped) == ("wiped", ["service"])


def test_a_node_can_stop_its_run(hub):
    def stop(text, context: ToolContext):
        context.stop()

    result = hub.add(Workflow("w").add(str.upper).add(stop).add(str.lower)).run("Go")
    assert (result.status, result.content) == ("stopped", "GO")


def test_a_run_can_have_its_own_model_and_instructions(hub):
    agent = hub.add(Agent("a", model=ScriptedModel("own"), instructions="Own."))
    other = ScriptedModel("other")
    assert agent.run("go", model=other, instructions="Other.").content == "other"
    assert (other.requests[0].messages[0].content, agent.run("go").messages[0].content) == ("Other.", "Own.")


def test_an_agent_sends_its_extra_and_requires_a_call_only_at_first(hub):
    model = ScriptedModel(call("wipe"), "ok")
    limiter = RateLimiter(per_minute=600)
    hub.add(
        Agent("a", model=model, requires=["wipe"], extra={"top_p": 0.5}, tool_choice="required", rate_limiter=limiter)
    ).run("go")
    assert [(request.tool_choice, request.extra) for request in model.requests] == [
        ("required", {"top_p": 0.5}),
        ("auto", {"top_p": 0.5}),
    ]


def test_a_typed_answer_arrives_as_partial_values(hub):
    agent = hub.add(Agent("a", model=ScriptedModel('["one two", "three"]'), output=list[str]))
    values = [event.value for event in agent.events("go") if isinstance(event, Partial)]
    assert values == [["one "], ["one two"], ["one two", "three"]]


def test_a_hub_is_set_up_from_a_path_or_from_keywords(tmp_path):
    path = write_config(tmp_path, name="from-file", profiles={"staff": {}})
    with Hub(str(path), name="shop", store=f"sqlite:///{tmp_path}/shop.db", profiles=CUSTOMER) as hub:
        assert hub.engine.config.settings.name == "shop"
        hub.add(Agent("a", model=ScriptedModel("ok")))
        for profile in ("staff", "customer"):
            hub.as_caller("ada", profile=profile).agents["a"].run("go", session_id="s")
    assert (tmp_path / "shop.db").exists()


def plain(x: int) -> int:
    return x


@pytest.mark.parametrize(
    ("mistake", "fix"),
    [
        (lambda: Hub({"mcpServers": {}}), "path of a config"),
        (lambda: Hub("http://127.0.0.1:1/mcp"), "Hub.connect"),
        (lambda: Hub(profiles={"a": {"denny": []}}), "Did you mean 'deny'"),
        (lambda: Hub().provides(plain), r"provides\('weather'\)"),
        (lambda: Hub().requires(["a", "b"]), "argument of its own"),
        (lambda: Hub().as_caller(None), "non-empty text"),
        (lambda: Hub().erase(), "as_caller"),
        (lambda: Agent(model="m"), "its name"),
        (lambda: Agent("a", requires=[plain]), "in tools="),
        (lambda: Agent("a", instructions=["x"]), "takes text"),
        (lambda: Agent("a", approve=["refund"]), "DANGEROUS"),
        (lambda: Agent("a", instruction="x"), "Did you mean 'instructions'"),
        (lambda: Agent("a", model=ScriptedModel(), instructions=lambda context: None).run("x"), "must return text"),
        (lambda: Agent("a").run([{"role": "user"}]), "messages="),
        (lambda: tool("name"), r"name=\.\.\."),
        (lambda: tool(plain, retry=3), "Did you mean 'retries'"),
        (lambda: Workflow("w").add(Agent("a"), permission=Permission.READ_ONLY), "is none"),
        (lambda: Workflow("w").add(Ask("Send?", {"ok": "boolean"}), retries=1), "never asked twice"),
        (lambda: Hub().as_caller("local"), "hub's own user"),
        (lambda: Agent("a", durable="no"), "True or False"),
        # As pydantic-ai has them:
        (lambda: Agent("openai:gpt-6-luna"), "first argument is its name"),
        (lambda: Agent("a", retries=2), r"@tool\(retries"),
        (lambda: Agent("a").run("x", deps=1), r"Hub\(deps=\)"),
        # As Requisite has them:
        (lambda: Workflow(), "its name"),
        (lambda: Retriever(vector_store=None), "store="),
        (lambda: RateLimiter(requests_per_minute=15), "per_minute="),
        (lambda: Agent("a", provider="azure_openai", model="m").run("x"), "'azure'"),
        (lambda: AI("openai:m", cost_limiter=None), "cost_limiter"),
        (lambda: Agent("a", skills=[]), "tools="),
        (lambda: Agent("a", system_prompt="x"), "instructions="),
        (lambda: Agent("a", cost_limiter=None), "budget_usd="),
        (lambda: Agent("a").run("x", response_model=int), "output="),
        (lambda: Workflow("w").add(plain).run("x", max_rounds=3), "reflection"),
    ],
)
def test_an_ordinary_mistake_is_told_its_fix(mistake, fix):
    with pytest.raises(ConfigError, match=fix):
        mistake()


def test_a_method_of_requisites_is_told_our_spelling():
    with pytest.raises(AttributeError, match="Map step"):
        Workflow("w").map_reduce()


def test_a_tool_that_takes_a_pool_is_pointed_to_deps():
    def query(pool: asyncio.Queue) -> None: ...

    with pytest.raises(ConfigError, match=r"Hub\(deps=\)") as caught:
        tool(query)
    assert "arbitrary_types_allowed" not in str(caught.value)


@pytest.mark.slow
def test_erasing_a_caller_leaves_none_of_their_text_and_all_of_anothers(make_hub, home):
    hub = make_hub()
    entered, release = threading.Event(), threading.Event()

    def linger() -> None:
        entered.set()
        release.wait(20)

    def remember(request):
        return call("memory_remember", text=request.messages[-1].content)

    pay = tool(lambda: "paid", name="pay", permission=Permission.DANGEROUS)
    hub.add(
        Agent("clerk", model=ScriptedModel(remember, call("pay"), "ok"), requires=["memory"], tools=[pay], durable=True)
    )
    hub.add(Agent("slow", model=ScriptedModel(call("linger"), "ok"), tools=[linger]))
    ada, bob = hub.as_caller("ada"), hub.as_caller("bob")
    for user, text in ((ada, "adas-secret"), (bob, "bobs-secret")):
        assert "memory_remember" in user.agents["clerk"].run(text, session_id="one").resume(True).tool_calls_executed
        waiting = user.agents["clerk"].run(text, session_id="two")
    assert [conversation.id for conversation in ada.agents["clerk"].conversations()] == ["one"]
    in_flight = ada.agents["slow"].start("adas-secret", session_id="three")
    assert entered.wait(20)
    erasing = threading.Thread(target=ada.erase)
    erasing.start()
    until(lambda: erasing.join(0.1) or release.set() or not erasing.is_alive())
    assert in_flight.result().status == "stopped"
    assert not (ada.runs.list() or ada.agents["clerk"].conversations() or ada.agents["slow"].conversation("three"))
    stored = b"".join(path.read_bytes() for path in home.rglob("*") if path.is_file())
    assert b"adas-secret" not in stored and b"bobs-secret" in stored
    assert waiting.resume(True).content == "ok"


@pytest.mark.slow
def test_erasing_reaches_postgres_and_an_agents_own_redis(make_hub, postgres, redis):
    hub = make_hub(store=postgres, name="shop")
    pay = tool(lambda: "paid", name="pay", permission=Permission.DANGEROUS)
    model = ScriptedModel(call("memory_remember", text="adas-secret"), call("pay"), "ok")
    hub.add(Agent("clerk", model=model, requires=["memory"], tools=[pay], durable=True))
    hub.add(Agent("chat", model=ScriptedModel("ok"), memory=redis))
    ada = hub.as_caller("ada")
    ada.agents["clerk"].run("adas-secret", session_id="one").resume(True)
    ada.agents["clerk"].run("adas-secret", session_id="two")
    ada.agents["chat"].run("adas-secret", session_id="one")

    def tables_with_the_secret():
        with psycopg.connect(postgres) as database:
            ours = "SELECT schemaname || '.' || tablename FROM pg_tables WHERE schemaname !~ '^(pg_|information_)'"
            tables = [name for (name,) in database.execute(ours).fetchall()]
            return [
                t for t in tables if database.execute(f"SELECT 1 FROM {t} r WHERE r::text ~ 'adas-secret'").rowcount
            ]

    assert len(tables_with_the_secret()) >= 4
    ada.erase()
    assert (tables_with_the_secret(), ada.agents["chat"].conversation("one")) == ([], [])
