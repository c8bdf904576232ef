"""Tool definitions and results arrive as they left, between any two eras and over either transport."""

import json

import pytest

from tests.support.hubs import NEW, OLD, host, server, text_of, write_config
from tests.support.raw import raw_host

EVERY_WAY = [(transport, new) for transport in ("stdio", "http") for new in (False, True)]
ODD_TOOL = {
    "title": "Odd",
    "description": "Größe 大小",
    "inputSchema": {"type": "object", "$defs": {"n": {"type": "number"}}, "properties": {"a": {"$ref": "#/$defs/n"}}},
    "outputSchema": {"type": "object", "x-vendor": [1, None]},
    "annotations": {"readOnlyHint": True, "vendorHint": "kept"},
    "icons": [{"src": "data:image/png;base64,AAAA"}],
    "_meta": {"example.com/x": {"deep": [True]}},
    "fromTheFuture": {"a": 1},
}
ODD_RESULT = {
    "content": [
        {"type": "image", "data": "AAAA", "mimeType": "image/png", "annotations": {"priority": 0.5}, "future": 1},
        {"type": "text", "text": "line\nbreak \u2028 half a pair \ud83d"},
        {"type": "hologram", "depth": 3},
    ],
    "structuredContent": {"big": 2**80, "null": None, "float": 0.1},
    "_meta": {"example.com/kept": True},
    "fromTheFuture": [1],
}


@pytest.mark.parametrize(("transport", "new"), EVERY_WAY)
def test_nothing_is_lost_in_transit(tmp_path, transport, new):
    servers = {
        era: server(era=era, tools={"odd": ODD_TOOL}, page=3, instructions=f"Use {era}.") for era in ("old", "new")
    }
    config = write_config(tmp_path, mcpServers=servers)
    with raw_host(config, transport, new=new) as first:
        first.tools()
    with raw_host(config, transport, new=new) as client:
        assert client.greeting["instructions"].endswith("# old\n\nUse old.\n\n# new\n\nUse new.")
        tools = client.tools()
        for era in servers:
            assert tools[f"{era}_odd"] == {**ODD_TOOL, "name": f"{era}_odd"}
            assert sum(name.startswith(era) for name in tools) == 12
            result = client.call(f"{era}_reply", result=ODD_RESULT)
            assert result.pop("resultType", None) == ("complete" if new else None)
            assert (result["_meta"].pop("io.modelcontextprotocol/serverInfo", None) is not None) == new
            assert result == ODD_RESULT

            sent = {"_meta": {"traceparent": "00-1-2-01", "example.com/v": 1}, "future": 2}
            answer = client.result("tools/call", name=f"{era}_request", arguments={"a": [1]}, **sent)
            seen = json.loads(answer["content"][0]["text"])
            assert (seen["name"], seen["arguments"], seen["future"]) == ("request", {"a": [1]}, 2)
            assert sent["_meta"].items() <= seen["_meta"].items()
            assert ("io.modelcontextprotocol/protocolVersion" in seen["_meta"]) == (era == "new")

            refusal = client.request("tools/call", name=f"{era}_echo", arguments={"then": "refuse"})["error"]
            assert refusal == {"code": -32050, "message": "test refuses", "data": {"why": "asked to"}}
            assert client.text(f"{era}_blob", size=10_000_000) == "x" * 10_000_000


@pytest.mark.anyio
@pytest.mark.parametrize("era", [OLD, NEW])
@pytest.mark.parametrize("transport", ["stdio", "http"])
async def test_the_official_client_lists_calls_and_sees_progress(tmp_path, transport, era):
    config = write_config(tmp_path, mcpServers={"old": server(), "new": server(era="new")})
    async with host(config, transport, era) as client:
        assert {"old_echo", "new_echo", "hub_status"} <= {tool.name for tool in (await client.list_tools()).tools}
        for name in ("old", "new"):
            assert [text_of(await client.call_tool(f"{name}_count")) for _ in range(2)] == ["1", "2"]
            seen = []

            async def progress(done, total, message, seen=seen):
                seen.append((done, total))

            await client.call_tool(f"{name}_sleep", {"seconds": 0.15}, progress_callback=progress)
            assert seen == [(1, 3), (2, 3), (3, 3)]


def test_an_old_host_gets_structured_results_as_objects(tmp_path):
    rows = {"outputSchema": {"type": "array"}}
    with raw_host(write_config(tmp_path, mcpServers={"s": server(era="new", tools={"rows": rows})})) as client:
        assert client.tools()["s_rows"]["outputSchema"]["properties"] == {"result": {"type": "array"}}
        assert client.call("s_reply", result={"content": [], "structuredContent": [1]})["structuredContent"] == {
            "result": [1]
        }
        assert "structuredContent" not in client.call("s_reply", result={"content": [], "structuredContent": None})
