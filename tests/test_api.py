"""The public surface: what it holds, that it is explained, and that type checkers can hold users to it."""

import ast
import collections
import json
import re
import subprocess
import sys
from pathlib import Path

import pytest

import requisite_hub
from tests.support import api_reference
from tests.support.node import npm
from tests.test_docs import PAGES, snippets

PACKAGE = Path(requisite_hub.__file__).parent
PUBLIC = """
AI Agent AgentOptions AnswerError AnswerRecord Approval Ask BudgetError BuiltinSetup Call Caller CallerView
CapabilityError ChatPromptTemplate ChatResponse Compacted ConfigError Confinement ConversationInfo Decision Delta END
Event Events File Finished Flow FlowOptions Fork FunctionTool Graph GraphOptions Hit HookError Hooks Html Hub HubError
HubOptions Image ItemRecord LimitError Loop Map Message Model ModelError OutcomeUnknown Partial Permission
PromptRegistry PromptTemplate ProtocolError Question QuestionRecord RateLimiter Request Response Result Retriever
RunDetails RunError RunEvent RunHandle RunOptions RunRecord RunResult RunStatus RunsHandle START ScheduleRecord Skill
Started Step StepRecord StoreError Team Text Thinking Tool ToolCall ToolCalled ToolContext ToolError ToolNode
ToolOptions ToolReturned ToolUse Tools TraceStep Unavailable Update Usage Workflow WorkflowError Worktree
configure_logging tool
"""
MISTAKES = """
from dataclasses import dataclass
from typing import assert_type

from requisite_hub import Agent, Graph, Hub, Map, RunHandle, RunResult, Workflow, tool

@dataclass
class Reply:
    text: str

agent = Hub("hub.yaml").add(Agent("a", output=Reply))
assert_type(agent.run("go"), RunResult[Reply])
assert_type(agent.run("go", output=list[int]).output, list[int])
assert_type(agent.start("go"), RunHandle[Reply])
assert_type(agent.run("go").resume(True).output, Reply)
assert_type(Workflow("w", output=Reply).add(Map(agent)).run("go").output, Reply)
assert_type(Graph("g", output=Reply).run({}).output, Reply)
Agent("a", instruction="x")  # wrong
Agent("a", strategy="reakt")  # wrong
agent.run("go", sesion_id="x")  # wrong
agent.run("go").output.txt  # wrong
agent.clone(max_iterations="3")  # wrong
Workflow("w", durible=True)  # wrong
Map(agent, on_error="ignore")  # wrong
tool(retry=3)  # wrong
Hub(stor="sqlite:///x")  # wrong
"""


def test_the_public_names_are_these_and_type_checkers_see_the_same():
    assert requisite_hub.__all__ == sorted(PUBLIC.split())
    assert all(getattr(requisite_hub, name) is not None for name in requisite_hub.__all__)
    imported = re.findall(r"import (\w+) as \1$", (PACKAGE / "__init__.py").read_text(), re.MULTILINE)
    assert sorted(set(imported) - {"__version__"}) == requisite_hub.__all__


@pytest.mark.slow
def test_each_public_class_and_method_has_a_docstring():
    bare = []
    for name in requisite_hub.__all__:
        thing = api_reference.public(name)
        inside = [member for _, member in api_reference.members(thing)] if thing.is_class else []
        bare += [
            each.path for each in (thing, *filter(api_reference.is_method, inside)) if not api_reference.docstring(each)
        ]
    assert not sorted(set(bare))


@pytest.mark.slow
def test_the_reference_is_that_of_the_docstrings():
    assert api_reference.PAGE.read_text("utf-8") == api_reference.page(), "Run: python -m tests.support.api_reference"


def test_no_class_name_has_two_meanings():
    homes = collections.defaultdict(list)
    for path in PACKAGE.rglob("*.py"):
        for name in re.findall(r"^class (\w+)", path.read_text("utf-8"), re.MULTILINE):
            homes[name].append(str(path.relative_to(PACKAGE)))
    assert not {name: paths for name, paths in homes.items() if len(paths) > 1 and not name.startswith("_")}


def as_module(page):
    """A page's snippets as one file, with its line numbers. A notebook's top-level `await` is left to the checkers."""
    lines = {}
    for source in snippets(page, "python"):
        ast.parse(source)
        lines |= {number: line for number, line in enumerate(source.splitlines()) if line}
    return "\n".join(lines.get(number, "") for number in range(max(lines) + 1))


def mypy(folder):
    options = ["--follow-imports=silent", "--check-untyped-defs", "--disable-error-code=top-level-await"]
    command = [sys.executable, "-m", "mypy", "--config-file=", "--ignore-missing-imports", *options, "."]
    done = subprocess.run(command, cwd=folder, capture_output=True, text=True)
    assert "source file" in done.stdout, done.stdout + done.stderr
    return [
        (file, int(line), why) for file, line, why in re.findall(r"^(\w+)\.py:(\d+): error: (.*)", done.stdout, re.M)
    ]


def pyright(folder):
    settings = {"typeCheckingMode": "standard", "reportUnusedExpression": False, "extraPaths": [str(PACKAGE.parent)]}
    (folder / "pyrightconfig.json").write_text(json.dumps(settings))
    program = npm("pyright", ["pyright@1.1.414"]) / ".bin" / "pyright"
    done = subprocess.run([program, "--outputjson", "--pythonpath", sys.executable], cwd=folder, capture_output=True)
    return [
        (Path(found["file"]).stem, found["range"]["start"]["line"] + 1, found["message"])
        for found in json.loads(done.stdout)["generalDiagnostics"]
        if found["severity"] == "error" and "allowed only within async function" not in found["message"]
    ]


@pytest.mark.slow
@pytest.mark.timeout(600)
@pytest.mark.parametrize("checker", [mypy, pyright])
def test_the_manual_passes_a_type_checker_and_a_slip_does_not(checker, tmp_path):
    for page in PAGES:
        if snippets(page, "python"):
            (tmp_path / f"{page.stem.replace('-', '_')}_md.py").write_text(as_module(page), "utf-8")
    (tmp_path / "mistakes.py").write_text(MISTAKES)
    errors = checker(tmp_path)
    assert not "\n".join(f"{file}:{line}: {why}" for file, line, why in errors if file != "mistakes")
    wrong = {number for number, line in enumerate(MISTAKES.splitlines(), 1) if line.endswith("# wrong")}
    assert {line for file, line, _ in errors if file == "mistakes"} == wrong, errors
