"""Runs benchmarks, each in a process of its own, and prints their figures."""

import argparse
import compileall
import dataclasses
import importlib
import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path

from benchmarks import report
from benchmarks.harness import Row

HERE = Path(__file__).parent
NAMES = sorted(path.stem for path in HERE.glob("*.py") if "\ndef measure(" in path.read_text())


def run(name, quick):
    with tempfile.TemporaryDirectory() as home:
        out = Path(home, "rows.json")
        command = [sys.executable, "-m", "benchmarks", name, "--into", str(out), *(["--quick"] if quick else [])]
        subprocess.run(command, env=os.environ | {"REQUISITE_HUB_HOME": home}, cwd=HERE.parent, check=True)
        return [Row(**fields) for fields in json.loads(out.read_text())]


def line(row):
    peers = ", ".join(f"{name} {value:.4g}" for name, value in row.peers.items())
    verdict = {True: "met", False: "MISSED", None: ""}[row.met]
    return f"{row.what:70} {row.ours:10.4g} {row.unit:8} {f'{row.ratio:.2f}x ({peers})' if peers else ''} {verdict}"


def main():
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    parser.add_argument("names", nargs="*", metavar="NAME", help=f"default: all of {', '.join(NAMES)}")
    parser.add_argument("--quick", action="store_true", help="small inputs and short runs, to see that they work")
    parser.add_argument("--write", action="store_true", help="put the figures into docs/performance.md")
    parser.add_argument("--into", help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.into:
        rows = importlib.import_module(f"benchmarks.{options.names[0]}").measure(options.quick)
        Path(options.into).write_text(json.dumps([dataclasses.asdict(row) for row in rows]))
        return
    # pip has compiled the peers, and would the hub, but not in an editable install.
    compileall.compile_dir(HERE.parent / "requisite_hub", quiet=1)
    results = {}
    for name in options.names or NAMES:
        results[name] = run(name, options.quick)
        print(f"# {name}", *map(line, results[name]), sep="\n", flush=True)
        if options.write:
            report.write(results)


main()
