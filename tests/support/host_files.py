"""A home folder of the test's own, for hosts' files."""

import json
import os

from click.testing import CliRunner

from requisite_hub.cli import main

_FOLDERS = ("XDG_CONFIG_HOME", "CLAUDE_CONFIG_DIR", "CODEX_HOME", "APPDATA", "LOCALAPPDATA")


def move_home(folder, monkeypatch):
    """Make `folder` the home, and its `work` the working folder."""
    (folder / "work").mkdir(parents=True)
    for name in _FOLDERS:
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setenv("HOME", str(folder))
    monkeypatch.setenv("USERPROFILE", str(folder))
    monkeypatch.chdir(folder / "work")
    return folder


def save(path, content):
    path.parent.mkdir(parents=True, exist_ok=True)
    text = content if isinstance(content, str) else json.dumps(content, indent=2) + "\n"
    path.write_bytes(text.encode())
    return path


def command(*arguments, code=0, answers=""):
    """Run the command line in this process, which is quick. Returns all that it printed."""
    result = CliRunner().invoke(main, [*map(os.fspath, arguments)], input=answers, prog_name="requisite-hub")
    assert result.exit_code == code, result.output
    return result.output
