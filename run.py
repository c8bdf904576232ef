#!/usr/bin/env python3
"""Runs the example hub or the tests from a checkout. It first installs what that needs into .venv.

python run.py hub [OPTIONS]     serve examples/hub.yaml over HTTP
python run.py test [OPTIONS]    run the quick tests; the options go to pytest
"""

import hashlib
import os
import subprocess
import sys
import venv
from pathlib import Path

ROOT = Path(__file__).resolve().parent
BIN = ROOT / ".venv" / ("Scripts" if os.name == "nt" else "bin")
NEXT = """
Things to try in another terminal, from this folder:

    {hub} call weather city=Oslo --config examples/hub.yaml
    {hub} explain weather --config examples/hub.yaml
    {hub} run trip Oslo --config examples/hub.yaml

Or open the dashboard, or give the /mcp address to an MCP client. Ctrl-C stops the hub.
"""


def install(target):
    """Only when the dependencies have changed."""
    wanted = hashlib.sha256(b"".join((ROOT / name).read_bytes() for name in ("pyproject.toml", "constraints.txt")))
    stamp = BIN.parent / f"installed-{'dev' if 'dev' in target else 'hub'}"
    if stamp.exists() and stamp.read_text() == wanted.hexdigest():
        return
    print("Installing into .venv, which takes a minute or two the first time...", file=sys.stderr)
    if not BIN.exists():
        venv.create(BIN.parent, symlinks=os.name != "nt")
    # Apart from the step above, so that a first try that broke off, or a .venv made by uv, gets its pip too.
    if not any(BIN.glob("pip*")) and subprocess.call([BIN / "python", "-m", "ensurepip"], stdout=subprocess.DEVNULL):
        sys.exit("This Python cannot install pip. On Debian or Ubuntu, run `apt install python3-venv` and try again.")
    pip = [BIN / "python", "-m", "pip", "install", "--quiet", "--constraint", "constraints.txt", "--editable", target]
    if subprocess.call(pip, cwd=ROOT):
        sys.exit("The installation failed. pip says why above.")
    stamp.write_text(wanted.hexdigest())


def main(action="", *options):
    if sys.version_info < (3, 11):  # noqa: UP036 - this script meets whatever Python the user has
        sys.exit("requisite-hub needs Python 3.11 or later.")
    if action == "hub":
        install(".")
        print(NEXT.format(hub=BIN.relative_to(ROOT) / "requisite-hub"), file=sys.stderr)
        command = ["requisite_hub", "serve", "--http", "--config", "examples/hub.yaml"]
    elif action == "test":
        install(".[dev]")
        # Container images often set this, and then each of the hundreds of hubs that start compiles the source anew.
        os.environ.pop("PYTHONDONTWRITEBYTECODE", None)
        # Tests spend about half of their time waiting for the servers that they start.
        workers = min(2 * (os.cpu_count() or 1), 16)
        command = ["pytest", "--numprocesses", str(workers), "--dist", "loadfile"]
    else:
        sys.exit(__doc__)
    os.chdir(ROOT)
    command = [str(BIN / "python"), "-m", *command, *options]
    if os.name == "nt":
        sys.exit(subprocess.call(command))
    os.execv(command[0], command)


if __name__ == "__main__":
    main(*sys.argv[1:])
