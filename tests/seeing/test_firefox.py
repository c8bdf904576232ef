"""The dashboard in Debian's Firefox. Playwright drives only its own builds, so this speaks WebDriver BiDi itself."""

import base64
import itertools
import json
import re
import shutil
import socket
from concurrent.futures import ThreadPoolExecutor

import pytest
from websockets.sync.client import connect

from tests.support.browser import PHONE, axe_source
from tests.support.dashboard_demo import demo_hub, make_calls
from tests.support.hubs import running, until
from tests.support.services import needs
from tests.support.watching import TOKENS, api, base, secret_of

pytestmark = pytest.mark.slow

ENTER = "\ue007"


class Firefox:
    def __init__(self, connection):
        self._socket = connection
        self._ids = itertools.count(1)
        self.faults = []
        self.send("session.new", capabilities={})
        self.send("session.subscribe", events=["log.entryAdded"])
        self.tab = self.send("browsingContext.create", type="tab")["context"]

    def send(self, method, **params):
        self._socket.send(json.dumps({"id": next(self._ids), "method": method, "params": params}))
        while (message := json.loads(self._socket.recv(60)))["type"] == "event":
            if message["params"]["level"] == "error":
                self.faults.append(message["params"]["text"])
        assert message["type"] == "success", message
        return message["result"]

    def value(self, expression):
        script = f"(async () => JSON.stringify((await ({expression})) ?? null))()"
        outcome = self.send("script.evaluate", expression=script, target={"context": self.tab}, awaitPromise=True)
        assert outcome["type"] == "success", outcome
        return json.loads(outcome["result"]["value"])

    def text(self, selector):
        return self.value(f"document.querySelector({selector!r})?.innerText") or ""

    def place(self, selector):
        """The middle of an element, once it is to be seen."""
        middle = "(box => box?.width && [box.x + box.width / 2, box.y + box.height / 2].map(Math.round))"
        return until(lambda: self.value(f"{middle}(document.querySelector({selector!r})?.getBoundingClientRect())"))

    def mouse(self, *actions):
        self.send(
            "input.performActions", context=self.tab, actions=[{"type": "pointer", "id": "m", "actions": actions}]
        )

    def point(self, selector):
        x, y = self.place(selector)
        self.mouse({"type": "pointerMove", "x": x, "y": y})

    def click(self, selector):
        self.point(selector)
        self.mouse({"type": "pointerDown", "button": 0}, {"type": "pointerUp", "button": 0})

    def type(self, selector, text):
        self.click(selector)
        keys = [{"type": kind, "value": key} for key in text for kind in ("keyDown", "keyUp")]
        self.send("input.performActions", context=self.tab, actions=[{"type": "key", "id": "k", "actions": keys}])

    def screenshot(self, path):
        path.write_bytes(base64.b64decode(self.send("browsingContext.captureScreenshot", context=self.tab)["data"]))


@pytest.fixture
def deaf_port():
    """It is ours, and takes no connection."""
    with socket.socket() as holder:
        holder.bind(("127.0.0.1", 0))
        yield holder.getsockname()[1]


@pytest.fixture
def firefox(tmp_path, deaf_port):
    program = needs(shutil.which("firefox-esr") or shutil.which("firefox"), "needs firefox-esr on PATH")
    profile = tmp_path / "profile"
    profile.mkdir()
    # Loopback is never proxied, and whatever else Firefox wants to fetch goes nowhere.
    proxy = {
        "type": 1,
        "socks": "127.0.0.1",
        "socks_port": deaf_port,
        "failover_direct": False,
        "allow_bypass": False,
    }
    settings = (f'user_pref("network.proxy.{name}", {json.dumps(value)});\n' for name, value in proxy.items())
    (profile / "user.js").write_text("".join(settings))
    log = tmp_path / "firefox.log"
    command = [program, "--headless", "--no-remote", "--profile", profile, "--remote-debugging-port", "0"]
    with log.open("w") as output, running(command, stdout=output, stderr=output):
        address = until(lambda: re.search(r"listening on (ws://\S+)", log.read_text()), 90)[1]
        with connect(f"{address}/session", proxy=None, max_size=None) as connection:
            yield Firefox(connection)


def test_an_operators_round_in_firefox(firefox, tmp_path):
    with demo_hub(tmp_path) as hub, ThreadPoolExecutor() as pool:
        make_calls(hub, "ada", 20)
        firefox.send("browsingContext.setViewport", context=firefox.tab, viewport={"width": 1360, "height": 900})
        firefox.send("browsingContext.navigate", context=firefox.tab, url=base(hub), wait="complete")
        firefox.type("#sign-in input", TOKENS["root"] + ENTER)
        until(lambda: "acme" in firefox.text("#problems") and "482" in firefox.text(".approval"))
        firefox.screenshot(tmp_path / "overview.png")

        firefox.click(".approval .primary")
        firefox.type("#unlock input", secret_of(hub) + ENTER)
        until(lambda: "waiting" not in firefox.text("#runs"))
        firefox.point("#calls tbody a")
        row, place = firefox.text("#calls tbody tr"), firefox.place("#calls tbody a")
        merge = {"name": "github_merge_pull", "arguments": {"repo": "acme/shop"}}
        pool.submit(api, hub, "call", merge, as_="ada", secret=secret_of(hub))
        until(lambda: "acme/shop" in firefox.text("#waiting"))
        assert firefox.text("#calls tbody tr") == row
        assert firefox.place("#calls tbody a") == pytest.approx(place, abs=1)
        firefox.value("scrollTo(0, 0)")
        firefox.click(".approval:last-child button")

        firefox.click("nav a[href='#/tools']")
        firefox.type("#tools input", "issue comments" + ENTER)
        firefox.type("#trial textarea", "acme/site")
        firefox.type("#trial input:not([type])", str(2**63 - 1) + ENTER)
        until(lambda: f'"number": {2**63 - 1}' in firefox.text("#result"))

        firefox.send("browsingContext.setViewport", context=firefox.tab, viewport=PHONE)
        firefox.send("script.evaluate", expression=axe_source(), target={"context": firefox.tab}, awaitPromise=False)
        for view in ("overview", "servers", "calls", "runs", "usage"):
            firefox.click(f"nav a[href='#/{view}']")
            until(lambda view=view: view.title() in firefox.value("document.title"))
            until(lambda: "Loading" not in firefox.text("#view"))
            assert firefox.value("axe.run({preload: false})")["violations"] == [], view
            assert firefox.value("document.documentElement.scrollWidth") <= PHONE["width"], view
        firefox.screenshot(tmp_path / "phone.png")
        hub.kill()
    assert firefox.faults == []
