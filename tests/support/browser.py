"""What the tests of the page share."""

import contextlib
import functools
import re

from playwright.sync_api import expect

from tests.support.hubs import HUB, running, until
from tests.support.node import npm
from tests.support.watching import TOKENS, base, secret_of

MARKUP = "<img src=x onerror=document.title='ran'><b>bold</b>"
PHONE = {"width": 360, "height": 720}

expect.set_options(timeout=30_000)


def press(page, label, within="body"):
    page.locator(within).get_by_role("button", name=label, exact=True).click()


def field(page, label):
    return page.get_by_label(label, exact=True)


def enter_secret(page, secret):
    field(page, "Secret").fill(secret)
    press(page, "Unlock", "#unlock")


def unlock(page, secret):
    press(page, "Unlock", "header")
    enter_secret(page, secret)
    expect(page.locator("#lock")).to_have_text("Lock")


def open_page(page, hub, view="", *, as_=None, unlocked=False):
    page.goto(f"{base(hub)}/#/{view}")
    if as_:
        field(page, "Token").fill(TOKENS[as_])
        press(page, "Sign in", "#sign-in")
    expect(page.locator("#link")).to_have_text("live")
    if unlocked:
        unlock(page, secret_of(hub))


def go(page, view):
    """Changes the view as a link does, so the page stays unlocked."""
    page.evaluate("view => { location.hash = `#/${view}` }", view)


def point_away(page):
    page.mouse.move(1, 1)


def after_an_update(page):
    """Returns once the page has drawn what the hub holds now."""
    for _ in range(3):
        with page.expect_response(re.compile("api/state")):
            pass


@functools.cache
def axe_source():
    return (npm("axe", ["axe-core@4"]) / "axe-core" / "axe.min.js").read_text("utf-8")


def accessibility_faults(page):
    """What axe-core finds, with all of its rules that are on by default."""
    page.evaluate(axe_source())
    found = page.evaluate("axe.run({preload: false})")["violations"]
    return [(fault["id"], node["html"][:120], node["failureSummary"]) for fault in found for node in fault["nodes"]]


@contextlib.contextmanager
def dashboard_command(config, *, every_hub=False):
    """`requisite-hub dashboard`. Yields the process, with a `url` and a `log` as `http_hub` does."""
    log = config.with_name("dashboard.log")
    command = [*HUB, "dashboard", "--no-open", *([] if every_hub else ["--config", config])]
    with log.open("w") as output, running(command, stdout=output) as process:
        process.url = until(lambda: re.search(r"(http://\S+)/\n", log.read_text()), 60)[1]
        process.log = log
        yield process
