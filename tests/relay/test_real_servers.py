"""The reference servers from npm and PyPI behind one hub, driven by the official clients."""

import contextlib
import json
import shutil
import subprocess

import pytest
from mcp_types import ListRootsResult, Root

from tests.support.hubs import HERE, HUB, NEW, OLD, auntil, host, http_hub, text_of, write_config
from tests.support.node import node_env, node_program, npm, python_program
from tests.support.raw import RawStdio, raw_host, running

pytestmark = [pytest.mark.slow, pytest.mark.timeout(600)]


def node_server(name, *arguments, **settings):
    return {
        "command": node_program("node"),
        "args": [node_program(f"mcp-server-{name}"), *map(str, arguments)],
        **settings,
    }


@pytest.fixture
def five(tmp_path):
    """An unchanged Claude file, calls to make, and a sign of the right answer to each."""
    work = tmp_path / "work"
    work.mkdir()
    (work / "note.txt").write_text("Größe")
    subprocess.run(["git", "init", "-q", work], check=True)
    servers = {
        "filesystem": node_server("filesystem", work),
        "memory": node_server("memory", env={"MEMORY_FILE_PATH": str(tmp_path / "memory.jsonl")}),
        "everything": node_server("everything"),
        "git": {"command": python_program("mcp-server-git")},
        "time": {"command": python_program("mcp-server-time")},
    }
    ada = {"name": "Ada", "entityType": "person", "observations": ["counts"]}
    calls = [
        ("filesystem_read_text_file", {"path": str(work / "note.txt")}, "Größe"),
        ("memory_create_entities", {"entities": [ada]}, "Ada"),
        ("memory_search_nodes", {"query": "counts"}, "person"),
        ("everything_get-tiny-image", {}, "image/png"),
        ("git_status", {"repo_path": str(work)}, "note.txt"),
        ("time_convert_time", {"source_timezone": "UTC", "time": "12:00", "target_timezone": "Asia/Tokyo"}, "21:00"),
    ]
    return write_config(tmp_path, mcpServers=servers, globalShortcut=""), calls


@pytest.mark.anyio
@pytest.mark.parametrize("era", [OLD, NEW])
@pytest.mark.parametrize("transport", ["stdio", "http"])
async def test_with_the_python_client(five, transport, era):
    config, calls = five
    async with host(config, transport, era) as client:
        for name, arguments, sign in calls:
            result = await client.call_tool(name, arguments)
            assert not result.is_error and sign in result.model_dump_json()
        assert {name for name, _, _ in calls} <= {tool.name for tool in (await client.list_tools()).tools}
        assert "simple prompt" in (await client.get_prompt("everything_simple-prompt")).messages[0].content.text
        assert (await client.read_resource("demo://resource/dynamic/text/3")).contents[0].text.startswith("Resource 3")


@pytest.mark.parametrize("era", ["old", "new"])
@pytest.mark.parametrize("transport", ["stdio", "http"])
def test_with_the_typescript_client(five, tmp_path, transport, era):
    config, calls = five
    (tmp_path / "node_modules").symlink_to(npm())
    script = shutil.copy(HERE / "client.mjs", tmp_path)
    with contextlib.ExitStack() as stack:
        job = {"era": era, "calls": calls, "command": HUB[0], "args": [*HUB[1:], "serve", "--config", str(config)]}
        job |= {"url": stack.enter_context(http_hub(config)).url} if transport == "http" else {}
        done = subprocess.run(
            [node_program("node"), script, json.dumps(job)], env=node_env(), capture_output=True, text=True
        )
    assert done.returncode == 0, done.stderr
    seen = json.loads(done.stdout)
    for (name, _, sign), result in zip(calls, seen["results"], strict=True):
        assert name in seen["tools"] and not result.get("isError") and sign in json.dumps(result, ensure_ascii=False)


def test_definitions_through_the_hub_are_those_that_the_server_gives_a_host_directly(tmp_path):
    entry = node_server("everything", prefix=False)
    with running([entry["command"], *entry["args"]], stdin=subprocess.PIPE, stdout=subprocess.PIPE) as process:
        direct = RawStdio(process).greet()
        direct.result("ping")
        expected = direct.tools()
    with raw_host(write_config(tmp_path, mcpServers={"everything": entry})) as client:
        assert "Echo" in client.text("echo", message="hi")
        assert {name: tool for name, tool in client.tools().items() if name != "hub_status"} == expected


@pytest.mark.anyio
@pytest.mark.parametrize(
    ("transport", "era", "configured", "expected"),
    [
        ("stdio", OLD, False, "host"),
        ("stdio", NEW, False, "host"),
        ("stdio", OLD, True, "config"),
        ("http", OLD, False, "argument"),
    ],
)
async def test_a_server_that_asks_for_roots_at_start_up(tmp_path, transport, era, configured, expected):
    """It gets those of the host that started the hub. Over HTTP, no caller may widen what all callers reach."""
    for name in ("host", "config", "argument"):
        (tmp_path / name).mkdir()

    async def roots(context):
        return ListRootsResult(roots=[Root(uri=(tmp_path / "host").as_uri())])

    entry = node_server("filesystem", tmp_path / "argument", **({"roots": ["config"]} if configured else {}))
    async with host(
        write_config(tmp_path, mcpServers={"fs": entry}), transport, era, list_roots_callback=roots
    ) as client:

        async def allowed():
            return text_of(await client.call_tool("fs_list_allowed_directories")).splitlines()[1:] == [
                str(tmp_path / expected)
            ]

        await auntil(allowed)
        assert await allowed()
    if expected == "host":  # Now it starts on use, and must have them by its very first call.
        async with host(tmp_path / "hub.json", transport, era, list_roots_callback=roots) as client:
            assert await allowed()
