"""Installs the project as its users do, into clean environments outside the checkout."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from mcp import Client, StdioServerParameters

from tests.support.host_files import move_home, save
from tests.support.hubs import text_of
from tests.support.services import needs

pytestmark = [pytest.mark.slow, pytest.mark.timeout(900)]
ROOT = Path(__file__).parents[1]


def run(*command, **options):
    done = subprocess.run([*map(str, command)], capture_output=True, text=True, **options)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def uv(*arguments, **options):
    program = shutil.which("uv", path=f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}")
    return run(needs(program, "needs uv"), *arguments, **options)


def python(version):
    pyenv = Path(os.environ.get("PYENV_ROOT") or Path.home() / ".pyenv")
    found = [*pyenv.glob(f"versions/{version}.*/bin/python"), shutil.which(f"python{version}")]
    return needs(found[0], f"needs Python {version}, from pyenv or on PATH")


@pytest.fixture(scope="module")
def repository(tmp_path_factory):
    """The working tree as a repository of its own, so that what is not committed yet is tested too."""
    needs((ROOT / ".git").exists(), "needs a git checkout")
    folder = tmp_path_factory.mktemp("repository")
    for name in run("git", "ls-files", "-z", "--cached", "--others", "--exclude-standard", cwd=ROOT).split("\0"):
        if (ROOT / name).is_file():
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(ROOT / name, folder / name)
    author = "-c", "user.name=Test", "-c", "user.email=test@example.invalid", "-c", "commit.gpgsign=false"
    for step in (("init", "-q"), ("add", "-A"), (*author, "commit", "-qm", "All")):
        run("git", "-c", f"core.hooksPath={os.devnull}", *step, cwd=folder)
    return folder


@pytest.fixture(scope="module")
def wheel(repository, tmp_path_factory):
    folder = tmp_path_factory.mktemp("dist")
    uv("build", "--python", sys.executable, "--out-dir", folder, repository)  # The wheel is made from the sdist.
    return next(folder.glob("*.whl"))


@pytest.mark.anyio
@pytest.mark.parametrize("version", ["3.11", "3.13"])
@pytest.mark.parametrize("source", ["wheel", "repository"])
async def test_an_installed_hub_does_the_main_job(source, version, request, tmp_path, monkeypatch):
    made, environment = request.getfixturevalue(source), tmp_path / "environment"
    uv("venv", "--python", python(version), environment)
    uv("pip", "install", "--python", environment, made if source == "wheel" else f"git+{made.as_uri()}")
    home, hub = move_home(tmp_path / "home", monkeypatch), environment / "bin/requisite-hub"
    monkeypatch.delenv("REQUISITE_HUB_HOME")
    monkeypatch.delenv("PYTHONPATH", raising=False)
    for name in ("XDG_STATE_HOME", "XDG_CACHE_HOME"):
        monkeypatch.delenv(name, raising=False)

    (packages,) = environment.glob(f"lib/python{version}/site-packages")
    assert (packages / "requisite_hub/py.typed").exists()
    assert not [name for name in ("servers", "tests", "examples") if (packages / name).exists()]
    assert "Set up" in run(hub, "--help")
    run(hub, "init")
    assert "No faults" in run(hub, "check")
    host_file = save(home / ".cursor/mcp.json", {})
    run(hub, "install", "cursor", "--yes")
    entry = json.loads(host_file.read_text())["mcpServers"]["hub"]
    assert entry["command"].startswith(str(environment))
    async with Client(StdioServerParameters(**entry, cwd=home)) as client:
        assert text_of(await client.call_tool("calculator", {"expression": "6 * 7"})) == "42"
        assert text_of(await client.call_tool("greeter", {"prompt": "Ada"})) == "Hello, Ada!"


def test_the_run_script_recovers_from_a_first_try_that_broke_off(tmp_path):
    shutil.copy(ROOT / "run.py", tmp_path)
    for name in ("pyproject.toml", "constraints.txt"):
        save(tmp_path / name, "not for pip")
    run(sys.executable, "-m", "venv", "--without-pip", tmp_path / ".venv")
    done = subprocess.run([sys.executable, tmp_path / "run.py", "hub"], capture_output=True, text=True)
    assert done.returncode == 1
    assert "The installation failed" in done.stderr
    assert run(tmp_path / ".venv/bin/python", "-m", "pip", "--version").startswith("pip ")
