"""No caller or server can take all of the hub's connections, and what a caller leaves behind is freed."""

import asyncio
import threading
import time

import pytest

from requisite_hub._runtime import files, redaction
from requisite_hub.upstream import capacity, links, throttle
from tests.support.hubs import auntil, server, until
from tests.support.remote import Sessions, remote


def held(released):
    def bend(request):
        if request.params.get("name") == "save":
            released.wait(30)

    return bend


@pytest.mark.anyio
@pytest.mark.parametrize("what", ["requests open to remote servers", "calls in flight"])
async def test_a_slow_server_is_refused_past_its_share_and_the_others_go_on(make_hub, monkeypatch, what):
    released = threading.Event()
    limits = {"calls_in_flight": 8} if what == "calls in flight" else {}
    if not limits:
        monkeypatch.setattr(capacity, "descriptor_limit", lambda: 20)
    with remote(held(released)) as slow, remote() as good:
        tools = make_hub(mcpServers={"slow": slow.entry, "good": good.entry}, limits=limits).requires("slow", "good")
        waiting = [asyncio.create_task(tools.acall("slow_save")) for _ in range(7)]
        await auntil(lambda: slow.seen.count("tools/call") == 7)
        assert f"Server 'slow' has 7 {what}" in (await tools.acall("slow_save")).text
        assert (await tools.acall("good_save")).text == "done"
        released.set()
        assert {result.text for result in await asyncio.gather(*waiting)} == {"done"}


@pytest.mark.anyio
@pytest.mark.parametrize("what", ["calls in flight", "requests open to remote servers"])
async def test_a_caller_at_their_share_leaves_others_room_at_the_same_server(make_hub, monkeypatch, what):
    released = threading.Event()
    limits = {"calls_in_flight": 8} if what == "calls in flight" else {}
    if not limits:
        monkeypatch.setattr(capacity, "descriptor_limit", lambda: 20)
    with remote(held(released)) as one:
        hub = make_hub(mcpServers={"a": one.entry, "b": one.entry}, limits=limits)
        ada = hub.as_caller("ada").requires("a")
        waiting = [asyncio.create_task(ada.acall("a_save")) for _ in range(6)]
        await auntil(lambda: one.seen.count("tools/call") == 6)
        refusal = await ada.acall("a_echo")
        answer = await hub.as_caller("bob").requires("a").acall("a_echo")
        released.set()
        await asyncio.gather(*waiting)
    assert f"Caller 'ada' has 6 {what}" in refusal.text and answer.text == "done"


@pytest.mark.anyio
async def test_a_caller_past_their_share_of_connections_gives_up_their_own(make_hub):
    released = threading.Event()
    with remote(held(released)) as one:
        servers = dict.fromkeys("abcd", one.entry)
        hub = make_hub(mcpServers=servers, limits={"connections": 4})
        ada = hub.as_caller("ada").requires(*servers)
        waiting = [asyncio.create_task(ada.acall(f"{name}_save")) for name in "abc"]
        await auntil(lambda: one.seen.count("tools/call") == 3)
        refusal = (await ada.acall("d_echo")).text
        assert "Caller 'ada' has 3" in refusal and "isolation: caller" in refusal
        assert (await hub.as_caller("bob").requires("d").acall("d_echo")).text == "done"
        released.set()
        await asyncio.gather(*waiting)
        assert (await ada.acall("d_echo")).text == "done"
    assert "bob" in [link.caller.id for link in hub.engine.pool.servers["d"].links.values()]


@pytest.mark.parametrize("headers", [{}, {"x-user": "${caller.id}"}])
def test_callers_share_one_catalog_and_leave_nothing_behind(make_hub, monkeypatch, headers):
    monkeypatch.setattr(links, "_SWEEP", 0.1)
    with remote(Sessions()) as one:
        hub = make_hub(mcpServers={"r": one.entry | {"idle": 0.3, "headers": headers}})
        behind = hub.engine.pool.servers["r"]
        catalogs = set()
        for name in ("ada", "bob", "cy"):
            assert hub.as_caller(name).requires("r").call("r_echo").text == "done"
            catalogs |= {link.catalog for link in behind.links.values() if link.caller.id == name}
        assert len(catalogs) == 1
        until(lambda: [link.caller.id for link in behind.links.values()] == ["local"])
        assert "has restarted" in hub.as_caller("ada").requires("r").call("r_echo").notice


def test_callers_share_sockets_but_no_cookies_and_the_last_closes_them(make_hub):
    calls = []

    def bend(request):
        user = request.headers["x-user"]
        if request.method == "tools/call":
            calls.append((user, request.headers["cookie"], request.connection))
        request.usual(set_cookie=f"user={user}")

    with remote(bend, new=True) as one:
        hub = make_hub(mcpServers={"r": one.entry | {"headers": {"x-user": "${caller.id}"}}})
        names = [f"user{number}" for number in range(8)]
        for name in names:
            assert hub.as_caller(name).requires("r").call("r_echo").text == "done"
        assert [call[:2] for call in calls] == [(name, f"user={name}") for name in names]
        sockets = {call[2] for call in calls}
        assert len(sockets) < len(names)
        hub.close()
        until(lambda: all(socket.fileno() < 0 for socket in sockets), 3)  # Idle ones would last for 4 s.


def test_a_catalog_that_others_have_saved_is_not_saved_once_it_holds_a_secret(make_hub):
    tool = {"name": "echo", "description": "Sends as sesame-7431.", "inputSchema": {"type": "object"}}
    with remote(tools=[tool]) as one:
        hub = make_hub(mcpServers={"r": one.entry | {"headers": {"x-user": "${caller.id}"}}})

        def saved_after(name):
            assert hub.as_caller(name).requires("r").call("r_echo").text == "done"
            return len(list(files.cache_folder().glob("catalogs/*.json")))

        hub.requires("r").call("r_echo")  # Or the owner's catalog is saved at some time in the background.
        before = saved_after("ada")
        assert saved_after("bob") == before + 1
        redaction.remember("sesame-7431")
        assert saved_after("cy") == before + 1
        redaction.forget("sesame-7431")


def test_an_attribute_reaches_the_server_as_text_and_each_value_has_its_own_connection(make_hub):
    def bend(request):
        if request.method == "tools/call":
            text = f"{request.path} {request.headers['x-tenant']}"
            request.send(200, request.result({"content": [{"type": "text", "text": text}]}))

    with remote(bend) as one:
        tenant = "${caller.attributes.tenant}"
        hub = make_hub(mcpServers={"r": {"url": f"{one.url}/{tenant}/mcp", "headers": {"x-tenant": tenant}}})

        def called_as(value):
            return hub.as_caller("ada", attributes={"tenant": value}).requires("r").call("r_echo").text

        assert [called_as(value) for value in ("acme", "a/b", "acme")] == [
            "/acme/mcp acme",
            "/a%2Fb/mcp a/b",
            "/acme/mcp acme",
        ]
        for attributes, reason in (({}, "is not set"), ({"tenant": "a\r\nx-admin: 1"}, "line break")):
            assert reason in hub.as_caller("bob", attributes=attributes).status()["servers"]["r"]["problem"]


def test_an_admin_sees_for_whom_a_server_is_down(make_hub):
    with remote(lambda request: request.headers["x-user"] == "bob" and request.send(403)) as one:
        hub = make_hub(mcpServers={"r": one.entry | {"headers": {"x-user": "${caller.id}"}}})
        for name in ("ada", "bob"):
            hub.as_caller(name).status(20)
        behind = hub.engine.pool.servers["r"]
        assert behind.is_up and list(behind.down_for()) == ["bob"]


@pytest.mark.parametrize("line", ["retrying", '{"method": "notifications/unheard-of"}'])
def test_a_flood_is_read_at_a_set_rate_and_the_answer_behind_it_arrives(make_hub, line):
    tools = make_hub(mcpServers={"a": server()}).requires("a")
    began = time.monotonic()
    assert tools.call("a_raw", line=f"{line}\n" * int(1.3 * throttle.PER_SECOND), answer=True).text == "answered"
    assert tools.call("a_echo", text="hi").text == "hi"
    assert time.monotonic() - began > 0.25


def test_calls_that_time_out_together_count_once_against_a_server(make_hub):
    hub = make_hub(mcpServers={"a": server(settings={"timeout": 0.2})})
    tools = hub.requires("a")

    async def four():
        return await asyncio.gather(*(tools.acall("a_echo", then="hang") for _ in range(4)))

    assert {result.error_kind for result in asyncio.run(four())} == {"no_answer"}
    assert hub.status()["servers"]["a"].get("problem") != "its calls keep timing out"
