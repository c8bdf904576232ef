"""Elicitation, sampling and roots, between any two eras. A question reaches only the host whose call raised it."""

import asyncio
import json

import pytest
from mcp import Client, MCPError
from mcp_types import CreateMessageResult, ElicitResult, ListRootsResult, Root, TextContent

from tests.support.hubs import NEW, OLD, full_server, host, http_hub, journal, server, text_of, write_config
from tests.support.raw import RawHttp, raw_host

pytestmark = pytest.mark.anyio
SERVERS = ["old", "new", "old-http", "new-http", "old-sse"]
SCHEMA = {"type": "object", "properties": {"who": {"type": "string"}}}


def form(message="Who?"):
    return {"method": "elicitation/create", "params": {"mode": "form", "message": message, "requestedSchema": SCHEMA}}


def answering(who, seen, think=0):
    async def elicit(context, params):
        seen.append(params)
        await asyncio.sleep(think)
        return ElicitResult(action="accept", content={"who": who} if params.mode == "form" else None)

    async def sample(context, params):
        return CreateMessageResult(
            role="assistant", model="m", content=TextContent(text=f"{who}: {params.messages[0].content.text}")
        )

    async def roots(context):
        return ListRootsResult(roots=[Root(uri=f"file:///{who}")])

    return {"elicitation_callback": elicit, "sampling_callback": sample, "list_roots_callback": roots}


async def ask(client, name, **question):
    result = await client.call_tool(f"{name}_ask", question)
    assert not result.is_error, text_of(result)
    return json.loads(text_of(result))


@pytest.mark.parametrize("server", SERVERS)
@pytest.mark.parametrize("era", [OLD, NEW])
async def test_each_kind_of_question_is_answered(hub_url, era, server):
    seen = []
    async with Client(hub_url, mode=era, **answering("ada", seen)) as client:
        assert (await ask(client, server, **form()))["content"] == {"who": "ada"}
        page = {"mode": "url", "message": "Go", "url": "https://example.com/go"}
        assert (await ask(client, server, method="elicitation/create", params=page))["action"] == "accept"
        assert seen[-1].url == page["url"]
        prompt = {"messages": [{"role": "user", "content": {"type": "text", "text": "hi"}}], "maxTokens": 5}
        assert (await ask(client, server, method="sampling/createMessage", params=prompt))["content"][
            "text"
        ] == "ada: hi"
        assert (await ask(client, server, method="roots/list", params={}))["roots"] == [{"uri": "file:///ada"}]


@pytest.mark.parametrize("server", SERVERS)
async def test_with_several_hosts_at_once_each_gets_its_own_question(hub_url, server):
    async def one(number):
        seen = []
        async with Client(hub_url, mode=(OLD, NEW)[number % 2], **answering(str(number), seen, 0.02)) as client:
            answer = await ask(client, server, **form(f"for {number}"), delay=0.02 * (number % 3))
        assert [question.message for question in seen] == [f"Server '{server}' asks: for {number}"]
        assert answer["content"] == {"who": str(number)}

    await asyncio.gather(*map(one, range(6)))


@pytest.mark.parametrize("server", ["old", "old-sse"])
async def test_the_question_of_a_host_that_cannot_answer_goes_to_nobody_else(hub_url, server):
    seen = []
    async with Client(hub_url, mode=OLD) as mute, Client(hub_url, mode=OLD, **answering("ada", seen)) as other:
        await other.call_tool(f"{server}_facts")
        bystander = asyncio.create_task(other.call_tool(f"{server}_wait", {"seconds": 0.5}))
        await asyncio.sleep(0.1)
        with pytest.raises(MCPError, match=r"needs a client with the elicitation capability|cannot tell whose"):
            await mute.call_tool(f"{server}_ask", form())
        await bystander
    assert seen == []


@pytest.mark.parametrize("server", ["old", "new"])
def test_request_state_holds_for_its_own_call_alone(hub_url, server):
    client = RawHttp(hub_url, new=True, capabilities={"elicitation": {}})
    call = {"name": f"{server}_ask", "arguments": form()}
    first = client.result("tools/call", **call)
    (key,) = first["inputRequests"]
    retry = {"inputResponses": {key: {"action": "decline"}}, "requestState": first["requestState"]}
    assert "state of" not in first["requestState"]
    for wrong in ({"requestState": first["requestState"] + "x"}, {"arguments": form("Another")}):
        assert client.request("tools/call", **{**call, **retry, **wrong})["error"]["code"] == -32602
    assert "decline" in client.result("tools/call", **call, **retry)["content"][0]["text"]
    if server == "old":  # A parked call resumes once.
        assert client.request("tools/call", **call, **retry)["error"]["code"] == -32602


async def test_the_old_eras_page_error_becomes_a_question_for_a_new_host(hub_url):
    assert RawHttp(hub_url).greet().request("tools/call", name="old_needs_a_visit")["error"]["code"] == -32042
    seen = []
    async with Client(hub_url, mode=NEW, **answering("ada", seen)) as client:
        assert text_of(await client.call_tool("old-sse_needs_a_visit")) == "visited"
    assert seen[0].url == "https://example.com/go"


@pytest.mark.slow
@pytest.mark.parametrize("era", [OLD, NEW])
async def test_a_question_from_inside_an_agent_reaches_the_host_and_pauses_the_time_out(tmp_path, era):
    (tmp_path / "agent.py").write_text(
        "from requisite_hub import Agent\n"
        "from requisite_hub.testing import ScriptedModel, call\n"
        "def setup(hub):\n"
        f"    model = ScriptedModel(call('old_ask', **{form()}), call('new_ask', **{form()}), '{{result}}')\n"
        "    hub.add(Agent('asker', model=model, requires=['old', 'new']))\n"
    )
    servers = {name: full_server(name, name, timeout=1) for name in ("old", "new")}
    seen = []
    async with host(
        write_config(tmp_path, modules=["agent.py"], mcpServers=servers), "stdio", era, **answering("ada", seen, 1.2)
    ) as client:
        assert '"ada"' in text_of(await client.call_tool("asker", {"prompt": "go"}))
    assert len(seen) == 2


async def test_the_question_of_a_cancelled_call_goes_to_no_other_host(tmp_path):
    question = json.dumps({"jsonrpc": "2.0", "id": "q", **form("For the first host alone")})
    seen = []
    with http_hub(write_config(tmp_path, mcpServers={"a": server(settings={"isolation": "caller"})})) as hub:
        async with Client(hub.url, mode=OLD) as first, Client(hub.url, mode=OLD, **answering("second", seen)) as second:
            await second.call_tool("a_sleep", {"seconds": 0})
            with pytest.raises(MCPError):  # The server goes on, and asks after its caller has left.
                await first.call_tool("a_raw", {"line": question, "seconds": 0.5}, read_timeout_seconds=0.2)
            await second.call_tool("a_sleep", {"seconds": 1})
    assert seen == []


def test_a_new_era_hosts_first_request_does_not_decide_what_servers_may_ask(tmp_path):
    starts = tmp_path / "journal"
    with raw_host(write_config(tmp_path, mcpServers={"a": server(journal=starts)}), new=True) as client:
        client.call("a_echo")
    assert "elicitation" in journal(starts, "initialize")[0]
