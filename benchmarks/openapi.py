"""A REST API of 1,000 operations as a server."""

import json
import tempfile
import time
from pathlib import Path

import uvloop

from benchmarks.harness import Row
from benchmarks.load import serving


def document(operations):
    fields = {f"field_{n}": {"type": "string", "description": "What this field is for. " * 3} for n in range(20)}
    body = {"content": {"application/json": {"schema": {"$ref": "#/components/schemas/Record"}}}}
    paths = {
        f"/kind{n}/{{id}}": {"put": {"operationId": f"put_kind{n}", "summary": "Saves a record.", "requestBody": body}}
        for n in range(operations)
    }
    return {"openapi": "3.1.0", "paths": paths, "components": {"schemas": {"Record": {"properties": fields}}}}


async def listing(operations):
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "api.json").write_text(json.dumps(document(operations)))
        config = {"mcpServers": {"a": {"openapi": "api.json", "base_url": "http://127.0.0.1:9"}}}
        rows = []
        for when, limit in (("the first time", None), ("from the saved catalog", 1000)):
            started = time.perf_counter()
            async with serving("hub", config, folder=folder) as host:
                assert len((await host.request("tools/list"))["tools"]) > operations
                milliseconds = (time.perf_counter() - started) * 1000
            rows.append(Row(f"Start to a list of {operations:,} operations, {when}", "ms", milliseconds, limit=limit))
        return rows


def measure(quick):
    return uvloop.run(listing(100 if quick else 1000))
