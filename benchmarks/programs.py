"""Bytes that pass through the model for ten tasks on real servers: with the plain list and calls, and with `hub_code`.

Each task is one conversation. Its definitions, arguments and results are counted once, although a model is sent them
again on every turn. The same program is run both ways, and must give the same answer.
"""

import ast
import asyncio
import json
import random
import subprocess
import tempfile
from pathlib import Path

from benchmarks.harness import Row
from requisite_hub._runtime.codec import encode
from tests.support.hubs import write_config
from tests.support.node import node_env, node_program, npm, python_program
from tests.support.raw import raw_host

LISTED_ONLY = [
    "@playwright/mcp@0.0.88",
    "@notionhq/notion-mcp-server@2.5.2",
    "@modelcontextprotocol/server-github@2025.4.8",
    "@modelcontextprotocol/server-sequential-thinking@2026.8.31",
]
"""Servers that people commonly have, and that no task needs."""

TASKS = [
    (
        ["list a directory and read text files"],
        """
listing = (await call("fs_list_directory", path=ROOT + "/notes"))["content"]
names = [line.split("] ")[1] for line in listing.splitlines()]
[name for name in names if "TODO" in (await call("fs_read_text_file", path=ROOT + "/notes/" + name))["content"]]
""",
    ),
    (
        ["read a text file and write a file"],
        """
rows = (await call("fs_read_text_file", path=ROOT + "/orders.csv"))["content"].splitlines()
large = [row for row in rows if int(row.split(",")[2]) > 900]
await call("fs_write_file", path=ROOT + "/large.csv", content="\\n".join(large))
len((await call("fs_read_text_file", path=ROOT + "/large.csv"))["content"].splitlines())
""",
    ),
    (
        ["read a text file", "create entities in the knowledge graph"],
        """
totals = {}
for row in (await call("fs_read_text_file", path=ROOT + "/orders.csv"))["content"].splitlines():
    totals[row.split(",")[1]] = totals.get(row.split(",")[1], 0) + int(row.split(",")[2])
entities = [{"name": name, "entityType": "customer", "observations": [f"spent {n}"]} for name, n in totals.items()]
await call("memory_create_entities", entities=entities)
len(totals)
""",
    ),
    (
        ["read the knowledge graph and add observations"],
        """
graph = await call("memory_read_graph")
best = max(graph["entities"], key=lambda entity: int(entity["observations"][0].split()[1]))["name"]
await call("memory_add_observations", observations=[{"entityName": best, "contents": ["best customer"]}])
best
""",
    ),
    (
        ["git log and show a commit"],
        """
import re
commits = re.findall("[0-9a-f]{40}", text(await call("git_log", repo_path=ROOT, max_count=8)))
len([commit for commit in commits if "TODO" in text(await call("git_show", repo_path=ROOT, revision=commit))])
""",
    ),
    (
        ["git status and unstaged diff"],
        """
status = text(await call("git_status", repo_path=ROOT))
diff = text(await call("git_diff_unstaged", repo_path=ROOT))
["modified" in status, len([line for line in diff.splitlines() if line.startswith("+")])]
""",
    ),
    (
        ["search for files and get file info"],
        """
paths = (await call("fs_search_files", path=ROOT + "/notes", pattern="*.md"))["content"].splitlines()
sum([int((await call("fs_get_file_info", path=path))["content"].split()[1]) for path in paths])
""",
    ),
    (
        ["convert time between time zones"],
        """
zones = ["Asia/Tokyo", "Asia/Kolkata", "Africa/Lagos", "America/Bogota", "Australia/Brisbane"]
answers = [await call("time_convert_time", source_timezone="UTC", time="09:00", target_timezone=zone) for zone in zones]
[answer["target"]["datetime"][11:16] for answer in answers]
""",
    ),
    (
        ["read a text file and write a file"],
        """
log = (await call("fs_read_text_file", path=ROOT + "/server.log"))["content"].splitlines()
errors = [line for line in log if " ERROR " in line]
await call("fs_write_file", path=ROOT + "/errors.log", content="\\n".join(errors))
len(errors)
""",
    ),
    (
        ["read the knowledge graph", "write a file"],
        """
graph = await call("memory_read_graph")
report = "\\n".join(f"- {entity['name']}: {entity['observations'][0]}" for entity in graph["entities"])
await call("fs_write_file", path=ROOT + "/customers.md", content=report)
len(graph["entities"])
""",
    ),
]
TEXT = 'def text(answer):\n    return answer if isinstance(answer, str) else answer["result"]\n'


def make_project(root):
    """Twelve notes of 2 KB in a git repository, 500 orders and a log of 400 lines."""
    chance = random.Random(1)
    words = ["order", "ship", "invoice", "customer", "review", "release", "budget", "meeting", "draft", "plan"]

    def sentence(length):
        return " ".join(chance.choices(words, k=length))

    def git(*arguments):
        identity = ["-c", "user.name=Ada", "-c", "user.email=ada@example.invalid"]
        subprocess.run(["git", "-C", root, *identity, *arguments], check=True, capture_output=True)

    (root / "notes").mkdir(parents=True)
    git("init")
    for number in range(12):
        note = "\n".join(sentence(10) for _ in range(28)) + "\nTODO: finish" * (number % 4 == 0)
        (root / "notes" / f"{number}.md").write_text(note)
        git("add", ".")
        git("commit", "-m", sentence(4))
    (root / "notes" / "3.md").write_text("\n".join(sentence(10) for _ in range(28)))
    (root / "orders.csv").write_text("\n".join(f"{n},customer{n % 40},{chance.randrange(1000)}" for n in range(500)))
    levels = chance.choices(["INFO", "ERROR"], [9, 1], k=400)
    (root / "server.log").write_text(
        "\n".join(f"12:00:{n % 60:02} {level} {sentence(6)}" for n, level in enumerate(levels))
    )


def servers(folder, root):
    others = npm("listed-only", LISTED_ONLY) / ".bin"
    commands = {
        "fs": [node_program("mcp-server-filesystem"), root],
        "memory": [node_program("mcp-server-memory")],
        "everything": [node_program("mcp-server-everything")],
        "git": [python_program("mcp-server-git")],
        "time": [python_program("mcp-server-time")],
        "playwright": [others / "playwright-mcp", "--headless", "--isolated"],
        "notion": [others / "notion-mcp-server"],
        "github": [others / "mcp-server-github"],
        "thinking": [others / "mcp-server-sequential-thinking"],
    }
    env = {"PATH": node_env()["PATH"], "MEMORY_FILE_PATH": str(folder / "memory.jsonl")}
    return {
        name: {"command": words[0], "args": words[1:], "env": env, "required": True} for name, words in commands.items()
    }


class Conversation:
    """Counts what a host would give its model, and what the model would write."""

    def __init__(self, host):
        self.host = host
        keys = ("name", "description", "inputSchema")
        self.listed = len(encode([{key: tool.get(key) for key in keys} for tool in host.tools().values()]))
        self.exchanged = 0
        self.called = set()

    def call(self, name, /, **arguments):
        reply = self.host.exchange(self.host.message("tools/call", name=name, arguments=arguments))
        result = reply["result"]
        assert not result.get("isError"), result
        answer = result.get("structuredContent") or "\n".join(block["text"] for block in result["content"])
        self.exchanged += len(encode([name, arguments, answer]))
        self.called.add(name)
        return answer


def plainly(conversation, program):
    """Run a program outside the hub, as a model would step by step."""

    async def call(name, /, **arguments):
        return conversation.call(name, **arguments)

    tree = ast.parse(program)
    tree.body[-1] = ast.copy_location(ast.Assign([ast.Name("answer", ast.Store())], tree.body[-1].value), tree.body[-1])
    names = {"call": call}
    asyncio.run(eval(compile(ast.fix_missing_locations(tree), "task", "exec", ast.PyCF_ALLOW_TOP_LEVEL_AWAIT), names))
    return names["answer"]


def conversations(profile, tasks):
    """Yield each task's conversation and its answer, on a fresh project."""
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch).resolve()
        root = folder / "project"
        make_project(root)
        entries = servers(folder, root)
        entries["fs"]["mutating"] = ["write_file"]  # Nobody is there to approve it.
        profiles = {"plain": {}, "code": {"search": True, "code": True}}
        config = write_config(folder, mcpServers=entries, profiles=profiles, tool_search={"embeddings": "off"})
        with raw_host(config, "stdio", "--profile", profile, stderr=subprocess.DEVNULL) as host:
            for queries, steps in tasks:
                program = f"ROOT = {str(root)!r}\n{TEXT * ('text(' in steps)}{steps}"
                conversation = Conversation(host)
                if profile == "plain":
                    yield conversation, plainly(conversation, program)
                    continue
                found = [
                    tool["name"] for query in queries for tool in conversation.call("hub_search", query=query)["tools"]
                ]
                for name in sorted(set(steps.split('call("')[1:])):
                    if (name := name.partition('"')[0]) not in found:  # A search that misses costs another.
                        found += [tool["name"] for tool in conversation.call("hub_search", query=name)["tools"]]
                yield conversation, conversation.call("hub_code", code=program)


def measure(quick):
    tasks = TASKS[:3] if quick else TASKS
    plain, coded = (list(conversations(profile, tasks)) for profile in ("plain", "code"))
    for (_, expected), (_, answer) in zip(plain, coded, strict=True):
        assert answer == (expected if isinstance(expected, str) else json.dumps(expected, separators=(",", ":")))

    def kilobytes(runs, *, listed):
        return sum(conversation.exchanged + conversation.listed * listed for conversation, _ in runs) / len(runs) / 1000

    for what, listed, target in (
        ("a task, with the list of tools", True, 20),
        ("its calls and searches alone", False, None),
    ):
        peers = {"plain list and calls": kilobytes(plain, listed=listed)}
        yield Row(f"hub_code: bytes through the model for {what}", "KB", kilobytes(coded, listed=listed), peers, target)
