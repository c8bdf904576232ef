"""A caller who takes much of the hub's time waits, but only as far as others use the room."""

import asyncio
import contextlib
import cProfile
import pstats
from concurrent.futures import ThreadPoolExecutor
from time import thread_time

import httpx2
import pytest

from requisite_hub._runtime import portal
from requisite_hub.serving import pacing
from requisite_hub.serving.instructions import instructions_for
from tests.support.hubs import http_hub, journal, server, until, write_config
from tests.support.remote import remote
from tests.survival.test_neighbours import AUTH, as_caller

pytestmark = pytest.mark.slow

AN_HOUR = 3600
SLOW_MOTION = """
import time
from requisite_hub import tool
from requisite_hub._runtime import meter
from requisite_hub.serving import pacing

def compute():
    end = time.thread_time() + 0.6
    while time.thread_time() < end:
        pass
    return "done"

async def acompute():
    return compute()

def setup(hub):
    hub.add(tool(compute))
    hub.add(tool(acompute))
    meter.MOST = 0.6
    pacing._ROOM = pacing._STRETCH = 10**9
    pacing._KEPT = 3600
    pacing._TURN = 0.5
    pacing._PER_BYTE = 0.0001
    pacing._PER_BRIEF = {per_brief}
    listing = hub.engine.dispatcher._methods["prompts/list"]

    async def dear_listing(*request):
        compute()
        return await listing(*request)

    hub.engine.dispatcher._methods["prompts/list"] = dear_listing
"""


def slow_hub(tmp_path, per_brief=0):
    """Whoever has overdrawn rests for ever, once somebody else has called."""
    (tmp_path / "slow.py").write_text(SLOW_MOTION.format(per_brief=per_brief))
    servers = {"a": server(journal=tmp_path / "journal") | {"isolation": "none"}, "apart": server()}
    return http_hub(write_config(tmp_path, auth=AUTH, mcpServers=servers, modules=["slow.py"]))


def chat(host):
    assert [host.text("a_echo", text="here") for _ in range(3)] == ["here"] * 3


@pytest.mark.parametrize(
    "overdraw",
    [
        lambda host: host.text("a_blob", size=100_000),
        lambda host: host.result("prompts/list"),
        lambda host: host.text("compute"),
        lambda host: host.text("acompute"),
        lambda host: host.text("apart_echo", text="here"),
    ],
    ids=["a large result", "a small request that takes long", "a function", "an async function", "a process"],
)
def test_only_the_caller_who_took_much_waits_and_only_in_company(tmp_path, overdraw):
    with slow_hub(tmp_path) as hub, ThreadPoolExecutor(1) as thread:
        # Both are greeted first, as even the notice that ends a handshake counts as company.
        ada, second = (as_caller(hub, "ada", new=False).greet() for _ in range(2))
        assert overdraw(ada) and overdraw(second)
        bob = as_caller(hub, "bob")
        chat(bob)

        held = ada.message("tools/call", name="a_sleep", arguments={"seconds": 0})
        waiting = thread.submit(ada.send, held)
        assert "a: " in ada.text("hub_status")
        assert ada.result("ping") == {}
        chat(bob)
        assert not waiting.done()

        cancel = {"jsonrpc": "2.0", "method": "notifications/cancelled", "params": {"requestId": held["id"]}}
        until(lambda: ada.send(cancel) and waiting.done())
        assert not journal(tmp_path / "journal", "sleep")


@pytest.mark.parametrize(
    ("token", "body"),
    [
        ("expired", "{}"),
        ("ada-token", "{"),
        ("ada-token", '{"jsonrpc": "2.0", "method": "notifications/initialized"}'),
        ("ada-token", '{"jsonrpc": "2.0", "id": 1, "method": "ping"}'),
    ],
)
def test_refusals_notices_and_checks_are_paced_too(tmp_path, token, body):
    with slow_hub(tmp_path, per_brief=1) as hub:
        headers = {"authorization": f"Bearer {token}", "content-type": "application/json"}
        assert httpx2.post(hub.url, content=body, headers=headers).status_code < 500
        chat(as_caller(hub, "bob"))
        with pytest.raises(httpx2.ReadTimeout):
            httpx2.post(hub.url, content=body, headers=headers, timeout=0.3)
        assert httpx2.get(hub.url.replace("/mcp", "/healthz")).status_code == 200
        hub.kill()  # Or it would give the request that it holds back the time to drain.


async def call_lightly(paced, payer):
    for _ in range(2):
        assert not paced.must_wait(payer)
        await asyncio.sleep(0)


@pytest.mark.anyio
async def test_small_requests_wait_only_in_a_crowd():
    paced = pacing.Pacing()
    for _ in range(3):
        assert not any(paced.must_wait(payer) for payer in ["ada", "bob"] * 20)
        await asyncio.sleep(0)
    assert any(paced.must_wait("ada") for _ in range(40))
    assert not paced.must_wait("bob")


@pytest.mark.anyio
async def test_a_rest_ends_when_the_others_do_not_use_it_and_leaves_nothing_behind(monkeypatch):
    monkeypatch.setattr(pacing, "_KEPT", 0.01)
    paced = pacing.Pacing()
    async with asyncio.timeout(20):
        for payer in ["ada", "bob"] * 3:
            paced.count(payer, AN_HOUR)
            await call_lightly(paced, object())
            assert paced.must_wait(payer)
            await paced.wait(payer)
        assert not paced.must_wait("ada") and not paced.must_wait("bob")
        while paced._accounts:
            await asyncio.sleep(0.01)


@pytest.mark.anyio
async def test_requests_that_have_waited_go_one_by_one(monkeypatch):
    """Or they would all be with the server before the first had turned out to be large."""
    monkeypatch.setattr(pacing, "_ROOM", 10**9)
    paced = pacing.Pacing()
    paced.count("ada", AN_HOUR)
    await paced.wait("ada")
    await call_lightly(paced, "bob")
    with pytest.raises(TimeoutError):
        await asyncio.wait_for(paced.wait("ada"), 0.1)


@pytest.mark.anyio
async def test_refusals_that_nobody_waits_for_do_not_pile_up():
    paced = pacing.Pacing()
    flood = [asyncio.create_task(paced.pace_brief(None)) for _ in range(5000)]
    await asyncio.sleep(0)
    assert 0 < sum(not request.done() for request in flood) <= 1000
    await asyncio.gather(*flood)


@pytest.mark.anyio
async def test_a_request_that_lets_others_go_between_its_steps_costs_only_its_longest(monkeypatch):
    monkeypatch.setattr(pacing, "_TURN", 0.05)
    paced = pacing.Pacing()

    async def work():
        for _ in range(100):
            end = thread_time() + 0.001
            while thread_time() < end:
                pass
            with contextlib.suppress(TimeoutError):
                async with asyncio.timeout(0):
                    await asyncio.Event().wait()

    await paced.metered("ada", work())
    assert not paced.must_wait("ada")


def test_a_handshake_and_a_status_do_no_work_for_each_tool(make_hub):
    tools = [{"name": f"tool{number}", "inputSchema": {"type": "object"}} for number in range(1000)]
    with remote(tools=tools) as one:
        hub = make_hub(mcpServers={"r": one.entry})
        context = hub.requires("r").context().but(scope=None)

        async def calls_made():
            with cProfile.Profile() as profile:
                assert instructions_for(hub.engine.guard, context).text == "Tools for: r."
                assert (await hub.engine.status.report(context))["servers"]["r"]["tools"] == len(tools)
            return pstats.Stats(profile).total_calls

        first, later = (portal.run(calls_made()) for _ in range(2))
        assert later < len(tools) < first
