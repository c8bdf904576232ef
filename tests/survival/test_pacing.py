"""A caller who takes much of the hub's time waits, but only while others want some of it."""

import asyncio
import contextlib
from concurrent.futures import ThreadPoolExecutor

import pytest

from requisite_hub.core.context import LOCAL, Caller
from requisite_hub.serving import pacing
from requisite_hub.upstream import throttle
from tests.support.hubs import http_hub, journal, server, until, write_config
from tests.survival.test_neighbours import AUTH, as_caller

ADA, BOB = Caller("ada"), Caller("bob")
AN_HOUR = 32 * 2**20 * 3600
"""Bytes that take so long to pay off."""
SLOW_MOTION = """
from requisite_hub.serving import pacing
from requisite_hub.upstream import throttle

def setup(hub):
    throttle.PER_SECOND = 0.001
    pacing._QUIET = 3600
"""


@pytest.fixture
def patient(monkeypatch):
    """Whoever has called counts as company for the rest of the test."""
    monkeypatch.setattr(pacing, "_QUIET", 3600)


def test_after_a_large_result_only_its_caller_waits_and_only_in_company(tmp_path):
    (tmp_path / "slow.py").write_text(SLOW_MOTION)
    log = tmp_path / "journal"
    config = write_config(tmp_path, auth=AUTH, mcpServers={"a": server(journal=log)}, modules=["slow.py"])
    with http_hub(config) as hub, ThreadPoolExecutor(1) as thread:
        ada = as_caller(hub, "ada", new=False)
        ada.greet()
        for _ in range(3):
            assert len(ada.text("a_blob", size=100_000)) == 100_000
        bob = as_caller(hub, "bob")
        assert bob.text("a_echo", text="here") == "here"

        held = ada.message("tools/call", name="a_sleep", arguments={"seconds": 0})
        waiting = thread.submit(ada.send, held)
        assert "a: " in ada.text("hub_status")
        assert ada.result("ping") == {}
        assert bob.text("a_echo", text="still") == "still"
        assert not waiting.done()

        cancel = {"jsonrpc": "2.0", "method": "notifications/cancelled", "params": {"requestId": held["id"]}}
        until(lambda: ada.send(cancel) and waiting.done())
        assert bob.text("a_echo", text="last") == "last"
        assert not journal(log, "sleep")


@pytest.mark.usefixtures("patient")
def test_small_requests_count_only_in_a_crowd(monkeypatch):
    monkeypatch.setattr(throttle, "PER_SECOND", 0.001)

    async def check():
        paced = pacing.Pacing()
        assert not any(paced.must_wait(caller, pacing.CROWD) for caller in [ADA, BOB] * 3)
        assert [paced.must_wait(ADA, pacing.CROWD + 1) for _ in range(2)] == [False, True]
        assert not paced.must_wait(BOB, 1)

    asyncio.run(check())


@pytest.mark.usefixtures("patient")
def test_the_local_user_and_a_result_now_and_then_are_not_paced():
    async def check():
        paced = pacing.Pacing()
        paced.must_wait(BOB)
        paced.count(LOCAL, AN_HOUR)
        paced.count(ADA, 30 * 2**20)
        assert not paced.must_wait(LOCAL) and not paced.must_wait(ADA)

    asyncio.run(check())


@pytest.mark.usefixtures("patient")
def test_two_heavy_callers_do_not_leave_the_hub_idle_for_each_other():
    async def check():
        paced = pacing.Pacing()
        for caller in [ADA, BOB] * 3:
            paced.count(caller, AN_HOUR)
            assert not paced.must_wait(caller)

    asyncio.run(check())


def test_waiting_ends_when_the_others_have_left_and_leaves_nothing_behind(monkeypatch):
    monkeypatch.setattr(pacing, "_LONGEST_GAP", 0.01)
    monkeypatch.setattr(pacing, "BURST", 0.01)
    monkeypatch.setattr(throttle, "BURST", 0.01)

    async def check():
        paced = pacing.Pacing()
        paced.count(ADA, AN_HOUR)
        paced.must_wait(BOB)
        await asyncio.gather(*(paced.wait(ADA) for _ in range(3)))
        while paced._accounts:
            await asyncio.sleep(0.01)

    asyncio.run(asyncio.wait_for(check(), 20))


def test_requests_that_have_waited_go_one_by_one(monkeypatch):
    """Or they would all be with the server before the first had turned out to be large."""
    monkeypatch.setattr(pacing.Pacing, "_has_company", lambda *_: True)
    monkeypatch.setattr(throttle, "BURST", 0)

    async def check():
        paced = pacing.Pacing()
        paced.count(ADA, 2**21)
        first, second = (asyncio.create_task(paced.wait(ADA)) for _ in range(2))
        await first
        paced.count(ADA, AN_HOUR)
        with contextlib.suppress(TimeoutError):
            await asyncio.wait_for(second, 0.1)
        assert second.cancelled()

    asyncio.run(check())
