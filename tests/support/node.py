"""Installs the third-party servers, clients and suites that the slow tests use, once, into `.cache`."""

import functools
import os
import shutil
import subprocess
import sys
import tarfile
from pathlib import Path

from filelock import FileLock

from tests.support.services import needs

CACHE = Path(__file__).parents[2] / ".cache"
PACKAGES = [
    "node@22.24.0",  # The conformance suite needs Node 22, whatever is installed.
    "@modelcontextprotocol/client@2.6.0",
    "@modelcontextprotocol/conformance@0.2.0-alpha.12",
    "@modelcontextprotocol/sdk@1.32.3",
    "@modelcontextprotocol/server-everything@2026.8.31",
    "@modelcontextprotocol/server-filesystem@2026.8.31",
    "@modelcontextprotocol/server-memory@2026.8.31",
]


def _once(name, wanted, install):
    folder = CACHE / name
    folder.mkdir(parents=True, exist_ok=True)
    with FileLock(CACHE / f"{name}.lock"):
        marker = folder / "installed"
        if not marker.exists() or marker.read_text() != " ".join(wanted):
            install(folder)
            marker.write_text(" ".join(wanted))
    return folder


def npm(name="node", packages=PACKAGES):
    """The `node_modules` folder that holds these packages."""
    program = needs(shutil.which("npm"), "needs Node.js and npm")
    command = [
        program,
        "install",
        "--silent",
        "--no-audit",
        "--no-fund",
        "--no-package-lock",
        "--prefix",
        ".",
        *packages,
    ]
    return _once(name, packages, lambda folder: subprocess.run(command, cwd=folder, check=True)) / "node_modules"


def node_program(name):
    """The path of `node`, `conformance`, `mcp-server-memory` and the like."""
    return str(npm() / ".bin" / name)


def node_env():
    """The environment, with Node 22 first on PATH."""
    return os.environ | {"PATH": f"{npm() / '.bin'}{os.pathsep}{os.environ['PATH']}"}


def python_program(name, folder="python", packages=("mcp-server-git==2026.10.19", "mcp-server-time==2026.10.19")):
    """A program from PyPI, in an environment of its own. By default, `mcp-server-git` or `mcp-server-time`."""

    def install(place):
        subprocess.run([sys.executable, "-m", "venv", place], check=True)
        subprocess.run([place / "bin" / "pip", "install", "-q", *packages], check=True)

    return str(_once(folder, packages, install) / "bin" / name)


@functools.cache
def conformance_fixture():
    """The server that the conformance suite expects. It ships in the SDK's source distribution only."""
    wanted = ["mcp==2.4.1"]

    def install(folder):
        download = ["download", "-q", "--no-deps", "--no-binary", "mcp", "-d", folder, *wanted]
        subprocess.run([sys.executable, "-m", "pip", *download], check=True)
        with tarfile.open(next(folder.glob("*.tar.gz"))) as archive:
            member = next(m for m in archive if m.name.endswith("mcp_everything_server/server.py"))
            (folder / "everything.py").write_bytes(archive.extractfile(member).read())

    return _once("fixture", wanted, install) / "everything.py"
