"""How long the command line takes to show its help, and the hub to read small and large configs."""

import json
import subprocess
import sys
import tempfile
from pathlib import Path

from benchmarks.harness import Row, median_ms
from requisite_hub.config.loading import Config


def show_help():
    assert b"install" in subprocess.check_output([sys.executable, "-m", "requisite_hub", "--help"])


def measure(quick):
    seconds = 0.2 if quick else 2
    yield Row("requisite-hub --help", "ms", median_ms(show_help, seconds), limit=150)
    with tempfile.TemporaryDirectory() as folder:
        for count in (12, 50 if quick else 1000):
            entries = {f"s{n}": {"command": "npx", "args": ["-y", f"server-{n}"]} for n in range(count)}
            texts = {
                "hub.json": json.dumps({"mcpServers": entries}, indent=2),
                "hub.yaml": "mcpServers:\n" + "".join(f"  {k}: {json.dumps(v)}\n" for k, v in entries.items()),
                "import.json": json.dumps({"import": "./hub.json"}),
            }
            for name, text in texts.items():
                path = Path(folder, name)
                path.write_text(text)

                def load(path=path, count=count):
                    assert len(Config.load(path).settings.servers) == count

                yield Row(f"Reading {name} with {count} servers", "ms", median_ms(load, seconds))
