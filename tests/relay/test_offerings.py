"""Prompts, resources, completion, logging, cancellation, subscriptions and list changes."""

import asyncio
import json
import sys

import pytest
from mcp import Client
from mcp_types import PromptReference, ResourceTemplateReference

from tests.support.hubs import NEW, OLD, auntil, full_server, server, text_of, until, write_config
from tests.support.raw import RawHttp, raw_host
from tests.support.remote import remote

SERVERS = ["old", "new", "old-http", "new-http", "old-sse"]


@pytest.mark.anyio
@pytest.mark.parametrize("era", [OLD, NEW])
async def test_prompts_and_resources_of_all_servers_are_reached_without_clashes(hub_url, era):
    async with Client(hub_url, mode=era) as client:

        async def read(uri):
            (content,) = (await client.read_resource(uri)).contents
            assert content.uri == uri
            return content.text

        assert {f"{name}_greet" for name in SERVERS} <= {
            prompt.name for prompt in (await client.list_prompts()).prompts
        }
        assert (await client.get_prompt("new_greet", {"who": "Ada"})).messages[0].content.text == "new greets Ada"
        uris = [resource.uri for resource in (await client.list_resources()).resources]
        assert len(set(uris)) == len(uris) == 3 * len(SERVERS)
        assert [await read(uri) for uri in ("docs://readme", "hub://new/docs://readme", "new://own")] == [
            "readme of old",
            "readme of new",
            "own of new",
        ]
        templates = [template.uri_template for template in (await client.list_resource_templates()).resource_templates]
        assert [await read(template.format(page=7)) for template in templates[:2]] == ["page 7 of old", "page 7 of new"]

        tools = {tool.name: tool for tool in (await client.list_tools()).tools}
        for name in ("old", "new"):
            assert await read((await client.call_tool(f"{name}_link")).content[0].uri) == f"readme of {name}"
            assert await read(tools[f"{name}_ask"].meta["ui"]["resourceUri"]) == f"page of {name}"

        for ref, expected in (
            (PromptReference(name="new_greet"), "greet"),
            (ResourceTemplateReference(uri=templates[1]), "docs://pages/{page}"),
        ):
            assert (await client.complete(ref, {"name": "who", "value": "A"})).completion.values == [
                f"A-new-{expected}"
            ]


@pytest.mark.parametrize(("new", "code"), [(False, -32002), (True, -32602)])
@pytest.mark.parametrize("uri", ["old://nothing", "new://nothing", "nowhere://x"])
def test_a_missing_resource_has_the_code_of_the_hosts_era(hub_url, uri, new, code):
    error = RawHttp(hub_url, new).greet().request("resources/read", uri=uri)["error"]
    assert (error["code"], error["data"]["uri"]) == (code, uri)


@pytest.mark.parametrize("name", SERVERS)
def test_log_messages_are_filtered_for_each_host(hub_url, name):
    def heard(client, **meta):
        client.result("tools/call", name=f"{name}_talk", _meta=meta)
        return [notice["params"]["level"] for notice in client.notices]

    for level, expected in (("debug", ["debug", "error"]), ("warning", ["error"])):
        old = RawHttp(hub_url).greet()
        old.result("logging/setLevel", level=level)
        assert (
            heard(old) == heard(RawHttp(hub_url, new=True), **{"io.modelcontextprotocol/logLevel": level}) == expected
        )
    assert heard(RawHttp(hub_url, new=True)) == []


@pytest.mark.anyio
@pytest.mark.parametrize("name", SERVERS)
@pytest.mark.parametrize("era", [OLD, NEW])
async def test_cancellation_reaches_the_server(hub_url, era, name):
    async with Client(hub_url, mode=era) as client:

        async def unfinished(count):
            facts = json.loads(text_of(await client.call_tool(f"{name}_facts")))
            return facts["waiting"] - facts["cancelled"] == count

        await auntil(lambda: unfinished(0))
        call = asyncio.create_task(client.call_tool(f"{name}_wait"))
        await auntil(lambda: unfinished(1))
        call.cancel()
        await auntil(lambda: unfinished(0))


@pytest.mark.parametrize("name", SERVERS)
def test_ten_megabytes_pass_on_every_transport(hub_url, name):
    assert RawHttp(hub_url).greet().text(f"{name}_blob", size=10_000_000) == "x" * 10_000_000


@pytest.mark.parametrize("new", [False, True])
def test_subscriptions_and_list_changes_cross_eras(tmp_path, new):
    servers = {"old": full_server("old", "old"), "new": full_server("new", "new"), "plain": server()}
    with raw_host(write_config(tmp_path, mcpServers=servers), new=new) as client:
        until(lambda: client.text("hub_status").count("ready") == 3, 60)
        client.tools(), client.result("prompts/list")
        uris = ["docs://readme", "hub://new/docs://readme"]
        if new:
            wanted = {"toolsListChanged": True, "promptsListChanged": True, "resourceSubscriptions": uris}
            client.send(listen := client.message("subscriptions/listen", notifications=wanted))
            assert client.notice("notifications/subscriptions/acknowledged")["params"]["notifications"] == wanted
        for name, uri in zip(("old", "new"), uris, strict=True):
            if not new:
                client.result("resources/subscribe", uri=uri)
            client.call(f"{name}_touch", uri="docs://readme")
            assert client.notice("notifications/resources/updated")["params"]["uri"] == uri
            client.notices.clear()
            client.call(f"{name}_add_prompt")
            client.notice("notifications/prompts/list_changed")
            assert f"{name}_late" in [prompt["name"] for prompt in client.result("prompts/list")["prompts"]]
        client.call("plain_grow", name="fresh")
        client.notice("notifications/tools/list_changed")
        assert "plain_fresh" in client.tools()

        if new:
            client.send({"jsonrpc": "2.0", "method": "notifications/cancelled", "params": {"requestId": listen["id"]}})
        else:
            client.result("resources/unsubscribe", uri=uris[0])
        until(lambda: json.loads(client.text("old_facts"))["subscribed"] == [])


def test_a_server_stays_subscribed_until_its_last_subscriber_leaves(hub_url):
    first, second = RawHttp(hub_url).greet(), RawHttp(hub_url).greet()
    for client in (first, second):
        client.result("resources/subscribe", uri="old://own")
    first.result("resources/unsubscribe", uri="old://own")
    assert json.loads(first.text("old_facts"))["subscribed"] == ["old://own"]
    second.leave()
    until(lambda: json.loads(first.text("old_facts"))["subscribed"] == [])


CHANGES_AT_ONCE = """
import json, os, sys
names = []
for line in sys.stdin:
    request = json.loads(line)
    result = {"protocolVersion": "2025-11-25", "capabilities": {"prompts": {"listChanged": True}}}
    after = []
    if request["method"] == "prompts/list":
        names.append({"name": f"p{len(names)}"})
        result, after = {"prompts": names}, [{"method": "notifications/prompts/list_changed"}] * (len(names) == 1)
    if "id" in request:
        messages = [{"id": request["id"], "result": result}, *after]
        os.write(1, "".join(json.dumps({"jsonrpc": "2.0", **message}) + "\\n" for message in messages).encode())
"""


def test_a_change_announced_right_behind_a_list_is_not_lost(tmp_path):
    entry = {"command": sys.executable, "args": ["-c", CHANGES_AT_ONCE]}
    with raw_host(write_config(tmp_path, mcpServers={"s": entry})) as client:
        until(lambda: client.result("prompts/list")["prompts"])
        assert len(client.result("prompts/list")["prompts"]) == 2


@pytest.mark.parametrize("text", ["plain", "cut in half \ud83d", "y" * 200_000], ids=["plain", "half a pair", "large"])
def test_a_resource_under_an_alias_changes_in_its_uri_alone(tmp_path, text):
    page = {"uri": "docs://page", "text": text, "_meta": {"id": 2**70}}
    results = {
        "resources/list": {"resources": [{"uri": "docs://page", "name": "page"}]},
        "resources/read": {"contents": [page, {"uri": "docs://page#2", "blob": "AAAA"}]},
    }

    def bend(request):
        if request.method in results:
            request.send(200, request.result(results[request.method]))

    with remote(bend, capabilities={"resources": {}}) as one:
        config = write_config(tmp_path, mcpServers={"a": one.entry, "b": one.entry})
        with raw_host(config) as host:
            assert host.result("resources/read", uri="hub://b/docs://page")["contents"] == [
                page | {"uri": "hub://b/docs://page"},
                {"uri": "hub://b/docs://page#2", "blob": "AAAA"},
            ]
