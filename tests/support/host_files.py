"""A home folder of the test's own, for hosts' files."""

import json
import os
import sys
from pathlib import Path

from click.testing import CliRunner

from requisite_hub.cli import main
from requisite_hub.config.document import ConfigDocument
from requisite_hub.config.hosts import HOSTS
from requisite_hub.config.loading import Config
from tests.support.hubs import HERE

_FOLDERS = (
    "XDG_CONFIG_HOME",
    "CLAUDE_CONFIG_DIR",
    "CODEX_HOME",
    "APPDATA",
    "LOCALAPPDATA",
    "GEMINI_CLI_HOME",
    "CLINE_DIR",
)


def move_home(folder, monkeypatch):
    """Make `folder` the home, and its `work` the working folder."""
    (folder / "work").mkdir(parents=True)
    for name in _FOLDERS:
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setenv("HOME", str(folder))
    monkeypatch.setenv("USERPROFILE", str(folder))
    monkeypatch.setenv("PATH", f"{folder / 'bin'}{os.pathsep}{os.environ['PATH']}")
    monkeypatch.setenv("PYTHON_KEYRING_BACKEND", "keyring.backends.fail.Keyring")
    for host in ("claude_code", "gemini"):
        monkeypatch.setattr(f"requisite_hub.cli.installing.rules.{host}.managed_folder", lambda: folder / "managed")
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


def program(name, *tools, **options):
    """Puts a server on PATH that takes any arguments. Returns its entry. A tool is a name, or definitions by name."""
    listed = {}
    for tool in tools:
        listed |= {tool: {}} if isinstance(tool, str) else tool
    options = {"name": name, **({"tools": listed, "only": True} if tools else {}), **options}
    script = f"import sys\nsys.argv[1:] = [{json.dumps(options, default=str)!r}]\n{(HERE / 'server.py').read_text()}"
    path = save(Path.home() / "bin" / name, f"#!{sys.executable} -S\n{script}")
    path.chmod(0o755)
    if sys.platform == "win32":
        save(path.with_suffix(".cmd"), f'@"{sys.executable}" -S "%~dpn0"')
    return {"command": name}


def servers_of(host, project=None):
    return ConfigDocument.read(HOSTS[host].file(project)).data[HOSTS[host].key]


def hub_config():
    """The config that `install` makes by default."""
    return Config.load(Path(os.environ["REQUISITE_HUB_HOME"], "config/hub.yaml"))


def snapshot(*folders):
    return {path: path.read_bytes() for folder in folders for path in folder.rglob("*") if path.is_file()}
