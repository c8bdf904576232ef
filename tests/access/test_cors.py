"""A page in a real browser calls the hub from another origin."""

import shutil
import sys

import pytest
from playwright.sync_api import sync_playwright

from tests.support.hubs import free_port, http_hub, listening, running, server, until, write_config
from tests.support.services import needs

CALL = """async ([url, token]) => {
    const headers = {"content-type": "application/json", authorization: `Bearer ${token}`};
    const post = (method, params) =>
        fetch(url, {method: "POST", headers, body: JSON.stringify({jsonrpc: "2.0", id: 1, method, params})});
    try {
        const greeting = await post("initialize", {protocolVersion: "2025-11-25", capabilities: {}});
        if (!greeting.ok) return greeting.headers.get("www-authenticate");
        headers["mcp-session-id"] = greeting.headers.get("mcp-session-id");
        const reply = await (await post("tools/call", {name: "a_echo", arguments: {text: "hello"}})).json();
        return reply.result.content[0].text;
    } catch {
        return "blocked";
    }
}"""


@pytest.mark.slow
def test_only_a_listed_origin_can_read_the_hub(tmp_path):
    program = needs(shutil.which("chromium") or shutil.which("chromium-browser"), "needs chromium on PATH")
    port = free_port()
    (tmp_path / "site").mkdir()
    auth = {"tokens": {"web": {"token": "web-token"}}, "allowed_origins": [f"http://localhost:{port}"]}
    with (
        running([sys.executable, "-m", "http.server", "--bind", "127.0.0.1", port], cwd=tmp_path / "site"),
        http_hub(write_config(tmp_path, auth=auth, mcpServers={"a": server()})) as hub,
        sync_playwright() as playwright,
    ):
        until(lambda: listening(port))
        page = playwright.chromium.launch(executable_path=program).new_page()
        page.goto(f"http://localhost:{port}/")
        assert page.evaluate(CALL, [hub.url, "web-token"]) == "hello"
        assert "invalid_token" in page.evaluate(CALL, [hub.url, "wrong"])
        page.goto(f"http://127.0.0.1:{port}/")
        assert page.evaluate(CALL, [hub.url, "web-token"]) == "blocked"
