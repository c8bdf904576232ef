"""The hub from Python: scripts, running loops and web applications."""

import asyncio
import dataclasses
import subprocess
import sys
import threading
from typing import Literal

import pytest
from fastapi import FastAPI
from fastapi.testclient import TestClient
from pydantic import BaseModel

from requisite_hub import Agent, CapabilityError, ConfigError, Hub, HubError, Permission, ToolError, Workflow, tool
from requisite_hub.testing import ScriptedModel, call
from tests.support.hubs import http_hub, running, server, write_config
from tests.support.raw import RawHttp, RawStdio


def test_requires_gives_only_what_was_asked_for(make_hub):
    tools = make_hub(mcpServers={"a": server(), "b": server()}).requires("a")
    result = tools.call("a_echo", text="hi")
    assert (result.text, result.source) == ("hi", "a.echo")
    with pytest.raises(CapabilityError, match="Unknown tool 'b_echo'"):
        tools.call("b_echo")


def test_requires_says_what_is_missing_and_why(make_hub):
    servers = {"acme": {"url": "http://127.0.0.1:9/${ACME_KEY}"}, "gone": {"command": "no-such-command"}}
    hub = make_hub(mcpServers=servers, capabilities={"forecast": {"sources": [{"tool": "acme.now", "priority": 10}]}})
    with pytest.raises(CapabilityError) as caught:
        hub.requires("forecast", "gone", "filesytem")
    forecast, gone, typo = str(caught.value).splitlines()
    assert "acme.now (priority 10): ${ACME_KEY} is not set" in forecast
    assert "no command 'no-such-command' was found in PATH (" in gone
    assert "Did you mean 'filesystem'?" in typo


@pytest.mark.anyio
async def test_sync_and_async_calls_mix_inside_a_running_loop(make_hub):
    async with make_hub(mcpServers={"a": server()}) as hub:
        tools = hub.requires("a")
        assert [tools.call("a_count").text, (await tools.acall("a_count")).text] == ["1", "2"]


def test_a_hub_outlives_the_loops_that_use_it_and_starts_again_after_close(make_hub):
    hub = make_hub(mcpServers={"a": server()})
    tools = hub.requires("a")
    assert [asyncio.run(tools.acall("a_count")).text for _ in range(2)] == ["1", "2"]
    hub.close()
    assert tools.call("a_count").text == "1"


@pytest.mark.anyio
async def test_an_async_tool_runs_on_its_callers_loop_and_a_plain_one_blocks_nothing(make_hub):
    hub, loop, release = make_hub(), asyncio.get_running_loop(), threading.Event()

    @hub.add
    def blocks() -> bool:
        return release.wait(20)

    @hub.add
    async def releases() -> bool:
        release.set()
        return asyncio.get_running_loop() is loop

    tools = await hub.arequires()
    assert [r.text for r in await asyncio.gather(tools.acall("blocks"), tools.acall("releases"))] == ["true", "true"]


class Place(BaseModel):
    city: str


def test_a_tool_gets_its_schema_from_hints_and_docstring(make_hub):
    @tool(permission=Permission.READ_ONLY)
    def move(place: Place, schema: Literal["a", "b"] = "a") -> Place:
        """Move somewhere.

        Args:
            place: Where to.
        """
        if place.city == "Atlantis":
            raise ToolError("It sank.")
        return Place(city=place.city.upper() + schema)

    hub = make_hub()
    hub.add(move)
    tools = hub.requires("move")
    (definition,) = tools.definitions
    assert definition["description"] == "Move somewhere."
    assert definition["inputSchema"]["required"] == ["place"]
    assert definition["inputSchema"]["properties"]["place"]["description"] == "Where to."
    assert definition["outputSchema"]["required"] == ["city"]
    assert tools.call("move", place=Place(city="Oslo")).structured == {"city": "OSLOa"}
    assert tools.call("move", place={"city": "Atlantis"}).text == "It sank."
    wrong = tools.call("move", place={}, schema="c")
    assert (
        wrong.error_kind == "invalid_arguments"
        and "place.city: Field required" in wrong.text
        and "'a' or 'b'" in wrong.text
    )
    assert move(Place(city="x")).city == "Xa"


def test_a_tool_that_exits_or_overruns_costs_only_its_call(make_hub):
    hub = make_hub()

    @hub.add
    def leaves() -> None:
        raise SystemExit(3)

    @hub.add
    @tool(timeout=0.05)
    async def overruns() -> None:
        await asyncio.sleep(30)

    assert "SystemExit(3)" in hub.requires().call("leaves").text
    assert hub.requires().call("overruns").error_kind == "outcome_unknown"


def test_adding_a_name_again_replaces_it_and_handles_follow(make_hub):
    hub = make_hub()
    hub.add(tool(lambda: "first", name="f"))
    hub.add_server("s", **server("one"))
    tools = hub.requires("f", "s")
    hub.add(tool(lambda: "second", name="f"))
    hub.add_server("s", **server("two"))
    assert (tools.call("f").text, tools.call("s_change").text) == ("second", "changed by two")
    with pytest.raises(ConfigError, match="Did you mean 'command'"):
        hub.add_server("s", comand="x")


def test_an_agent_reaches_only_its_own_and_required_tools_and_is_published(make_hub):
    hub = make_hub(mcpServers={"a": server(), "b": server()})
    model = ScriptedModel(call("b_echo"), call("secret"), call("a_echo", text="sun"), "It is {result}.")
    hub.add(Agent("scout", model=model, tools=[hub.requires("a"), tool(lambda: "mine", name="secret")]))
    everything = hub.requires()
    assert everything.call("scout", prompt="Weather?").text == "It is sun."
    answers = [message.content for message in model.requests[-1].messages if message.role == "tool"]
    assert "Unknown tool 'b_echo'" in answers[0] and "mine" in answers[1]
    assert "secret" not in everything


def test_an_agents_annotations_are_the_worst_that_it_can_reach(make_hub):
    hub = make_hub(mcpServers={"a": server(tools={"bare": {}})})
    for name, reach in {"reads": "a_echo", "writes": "a_change", "unknown": "a_bare", "nested": "unknown"}.items():
        hub.add(Agent(name, model=ScriptedModel("ok"), requires=[reach]))
    hints = {d["name"]: d.get("annotations", {}) for d in hub.requires().definitions}
    assert hints["reads"]["readOnlyHint"] is True
    assert (hints["writes"]["readOnlyHint"], hints["writes"]["destructiveHint"]) == (False, False)
    assert hints["unknown"]["destructiveHint"] is hints["nested"]["destructiveHint"] is True


def test_an_agent_that_calls_itself_stops_at_the_depth_limit(make_hub):
    hub = make_hub(limits={"depth": 3})
    hub.add(Agent("again", model=ScriptedModel(call("again", prompt="go"), "{result}"), requires=["again"]))
    assert "nested 3 deep" in hub.agents["again"].run("go").content


def test_a_sequential_workflow_hands_each_answer_on(make_hub):
    hub = make_hub()
    first, second = (Agent(name, model=ScriptedModel(f"{name}({{result}})")) for name in "ab")
    hub.add(Workflow("both").sequential().add(first).add(second))
    assert hub.requires("both").call("both", prompt="x").text == hub.workflows["both"].run("x").content == "b(a(x))"


def test_with_no_hub_in_sight_builtins_serve(tmp_path, monkeypatch):
    from requisite_hub.hub.default import default_hub

    (tmp_path / "note.txt").write_text("hello")
    monkeypatch.chdir(tmp_path)
    default_hub.cache_clear()
    model = ScriptedModel(call("filesystem_read", path="note.txt"), "{result}")
    assert "hello" in Agent("helper", model=model).requires("filesystem").run("Read it").content


def test_connect_uses_another_hubs_capabilities_and_agents(tmp_path):
    (tmp_path / "more.py").write_text(
        "from requisite_hub import Agent\n"
        "from requisite_hub.testing import ScriptedModel\n"
        "def setup(hub):\n"
        "    hub.add(Agent('parrot', model=ScriptedModel('You said {result}')))\n"
    )
    config = write_config(
        tmp_path, modules=["more.py"], mcpServers={"a": server()}, capabilities={"say": {"sources": ["a.echo"]}}
    )
    with http_hub(config) as remote, Hub.connect(remote.url) as hub:
        tools = hub.requires("say", "a")
        assert (tools.call("say", text="hi").source, tools.call("a_count").text) == ("a.echo", "1")
        assert hub.agents["parrot"].run("hi").content == "You said hi"
        with pytest.raises(HubError, match="Nothing supplies 'absent'"):
            hub.requires("absent")


@pytest.mark.parametrize("new", [False, True])
def test_mounted_in_fastapi(make_hub, new):
    hub, loops = make_hub(mcpServers={"a": server()}), []
    app = FastAPI(lifespan=hub.lifespan)
    app.mount("/hub", hub.asgi())

    @hub.add
    async def same_loop() -> bool:
        return asyncio.get_running_loop() is loops[0]

    @app.get("/count")
    async def count():
        loops.append(asyncio.get_running_loop())
        return (await hub.requires("a").acall("a_count")).text

    with TestClient(app, base_url="http://127.0.0.1") as web:
        client = RawHttp("/hub/mcp", new)
        client.post = web.post
        assert web.get("/count").json() == "1"
        assert (client.greet().text("a_count"), client.text("same_loop")) == ("2" if new else "1", "true")


def test_sources_that_share_a_function_name_are_all_kept(make_hub):
    class Station:
        def __init__(self, name):
            self.name = name

        def fetch(self) -> str:
            return self.name

    hub, primary = make_hub(), Station("primary")
    hub.provides("reading", priority=9)(primary.fetch)
    hub.provides("reading", priority=1)(Station("backup").fetch)
    hub.provides("reading", priority=8)(primary.fetch)
    assert hub.requires("reading").call("reading").text == "primary"
    assert [(row["source"], row["priority"]) for row in hub.explain("reading")["sources"]] == [
        ("fetch", 8),
        ("fetch#2", 1),
    ]


def test_odd_failures_of_a_tool_are_errors_and_hung_ones_starve_no_other(make_hub):
    hub, release = make_hub(), threading.Event()

    async def cancels() -> None:
        raise asyncio.CancelledError

    for made in (cancels, tool(lambda: next(iter(())), name="stops"), tool(lambda: "fine", name="fine")):
        hub.add(made)
    hub.add(tool(lambda: release.wait(60), name="hangs", timeout=0.001))
    hub.add(tool(lambda: "never", name="unsure", timeout=0.05, available=lambda: release.wait(60)))
    tools = hub.requires()
    assert "CancelledError" in tools.call("cancels").text and "StopIteration" in tools.call("stops").text
    assert tools.call("unsure").error_kind == "unavailable"
    assert {tools.call("hangs").error_kind for _ in range(150)} == {"outcome_unknown", "limit"}
    assert tools.call("fine").text == "fine"
    release.set()


def test_mounted_with_no_way_to_identify_it_serves_this_machine_only(make_hub):
    client = RawHttp("/mcp", new=True)
    client.post = TestClient(make_hub().asgi(), base_url="http://localhost", client=("203.0.113.9", 1)).post
    assert client.send(client.message("tools/list")).status_code == 403


@pytest.mark.parametrize("durable", [False, pytest.param(True, marks=pytest.mark.slow)])
def test_a_published_agents_cut_off_answer_is_an_error(make_hub, durable):
    class CutOff(ScriptedModel):
        async def respond(self, request):
            return dataclasses.replace(await super().respond(request), stop_reason="length")

    hub = make_hub()
    hub.add(Agent("teller", model=CutOff("Once upon a"), durable=durable))
    result = hub.requires("teller").call("teller", prompt="Go")
    assert result.is_error and result.text.endswith("(truncated):\nOnce upon a")


def test_a_script_serves_its_own_tools_on_stdio(tmp_path):
    (tmp_path / "serve.py").write_text(
        "from requisite_hub import Hub\nhub = Hub()\n"
        "@hub.add\ndef double(n: int) -> int:\n    print('doubling')\n    return 2 * n\nhub.serve()\n"
    )
    with running([sys.executable, tmp_path / "serve.py"], stdin=subprocess.PIPE, stdout=subprocess.PIPE) as process:
        assert RawStdio(process).greet().text("double", n=21) == "42"
        process.stdin.close()
        assert (process.wait(20), process.stdout.read()) == (0, b"")
