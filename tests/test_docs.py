"""Runs the snippets of the README and docs/. `<!-- not run -->` on the line before one leaves it out."""

import re
import subprocess
import sys
from pathlib import Path

import pytest

from requisite_hub.config.loading import Config
from tests.support.host_files import move_home

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))]
_BLOCK = re.compile(r"^(<!-- not run -->\n+)?( *)```(\w*)[^\n]*\n(.*?)^\2```", re.MULTILINE | re.DOTALL)
# Top-level await is allowed, as in a notebook.
_RUNNER = """
import ast, asyncio, sys, types
page = sys.modules["__main__"] = types.ModuleType("__main__")
with asyncio.Runner() as runner:
    for source in ast.literal_eval(sys.stdin.read()):
        code = compile(source, sys.argv[1], "exec", ast.PyCF_ALLOW_TOP_LEVEL_AWAIT)
        if pending := eval(code, vars(page)):
            runner.run(pending)
"""


def snippets(page, language):
    """Each is padded to its place in the page, so that an error names the page's line."""
    text = page.read_text("utf-8")
    return [
        "\n" * text.count("\n", 0, found.start(4)) + re.sub(rf"(?m)^{found[2]}", "", found[4])
        for found in _BLOCK.finditer(text)
        if found[3] == language and not found[1]
    ]


def pages_with(language):
    return pytest.mark.parametrize("page", [p for p in PAGES if snippets(p, language)], ids=lambda page: page.name)


@pytest.fixture(autouse=True)
def empty_home(tmp_path, monkeypatch):
    move_home(tmp_path / "home", monkeypatch)


@pytest.mark.slow
@pages_with("python")
def test_python_snippets_run(page):
    sources = ascii(snippets(page, "python"))
    done = subprocess.run([sys.executable, "-c", _RUNNER, page], input=sources, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr


@pages_with("yaml")
def test_yaml_snippets_are_configs(page):
    for source in snippets(page, "yaml"):
        Path("hub.yaml").write_text(source, "utf-8")
        settings = Config.load("hub.yaml").settings
        assert settings.model_fields_set
        assert not settings.model_extra, "These top-level keys are tolerated, but mean nothing to the hub."


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    targets = re.findall(r"\]\((?!\w+:|#)([^)#\s]+)", _BLOCK.sub("", page.read_text("utf-8")))
    assert not [target for target in targets if not (page.parent / target).exists()]
