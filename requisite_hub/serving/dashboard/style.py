"""Gives a page with no script, such as a step of a sign-in, the dashboard's look."""

import functools
import html
from importlib import resources


@functools.cache
def _static(name: str) -> str:
    return (resources.files(__package__) / "static" / name).read_text("utf-8")


def framed(title: str, markup: str) -> str:
    """Returns a whole page around `markup`, which must be safe already. The page loads nothing."""
    return (
        '<!doctype html><html lang="en"><meta charset="utf-8">'
        '<meta name="viewport" content="width=device-width, initial-scale=1">'
        f"<title>{html.escape(title)} · requisite-hub</title><style>{_static('base.css')}</style>"
        f'<header><div class="brand">{_static("icon.svg")}<span>requisite-hub</span></div></header>'
        f'<main class="card prompt plain"><h1>{html.escape(title)}</h1>{markup}</main></html>'
    )
