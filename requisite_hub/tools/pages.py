"""Reads HTML the same way for the `web` server and for knowledge."""

import json
import re
from string import ascii_lowercase
from typing import Any

_DECLARED = re.compile(rb"""<(?:meta[^>]{0,200}charset|\?xml[^>]{0,200}encoding)\s*=\s*["']?([\w-]+)""", re.IGNORECASE)
_SUPERSETS = {"iso-8859-1": "cp1252", "us-ascii": "cp1252", "gb2312": "gb18030", "shift_jis": "cp932"}
"""What browsers take these names to mean."""
_OPENS = re.compile(r"""(?i)<(?=body\b|[^<>]*?=\s?["']?(?:tabpanel|until-found)\b)[^<>]*>""")
"""The tags of what is hidden only until a reader opens it, or until the page has loaded."""
_HIDING = re.compile(r"(?i)(?<=\s)(?=(?:hidden|style)\b)")
_REST_OF_TAG = r"""(\s(?:[^<>"']+|"[^"]*"|'[^']*'){0,100}+)?>"""
_INPUT = re.compile(r"(?i)<(input|option)" + _REST_OF_TAG)
_LIST_TAG = re.compile(r"(?i)<(/?(?:ol|ul|li|table))" + _REST_OF_TAG)
_ATTRIBUTE = re.compile(r"""([^\s=/]+)(?:\s*=\s*("[^"]*"|'[^']*'|\S*))?""")
_ROMAN = (("", "x", "xx", "xxx", "xl", "l", "lx", "lxx", "lxxx", "xc"), ("", *"i ii iii iv v vi vii viii ix".split()))  # noqa: SIM905


class Html:
    """How the hub reads a web page, for a server that reads pages too."""

    @staticmethod
    def encoding(page: bytes, sent: str | None = None) -> str | None:
        """Give the encoding that a server `sent` or a page declares, or None if its bytes tell a kind of Unicode."""
        if json.detect_encoding(page) in ("utf-8-sig", "utf-16", "utf-32"):  # A byte-order mark outranks both.
            return None
        declared = _DECLARED.search(page, 0, 4096)
        name = declared[1].decode().lower() if declared else None
        # A declaration that can be read as ASCII is not in UTF-16, whatever it says.
        name = sent.lower() if sent else None if name and name.startswith(("utf", "unicode")) else name
        return name and _SUPERSETS.get(name, name)

    @staticmethod
    def convert(page: str, **options: Any) -> Any:
        """Give what `html_to_markdown.convert` makes of a page, less its `<nav>`, with further `options`."""
        from html_to_markdown import ConversionOptions, PreprocessingOptions, convert

        # Left to itself it drops every form and header, and runs 10³ together as 103.
        whole = PreprocessingOptions(remove_forms=False, remove_navigation=False)
        options |= {"exclude_selectors": ["nav"], "sup_symbol": "<sup>", "sub_symbol": "<sub>"}
        page = _OPENS.sub(lambda tag: _HIDING.sub("data-", tag[0]), page)
        page = _with_list_labels(_INPUT.sub(_with_state, page))
        return convert(page, ConversionOptions(preprocessing=whole, **options))


def _attributes(tag: re.Match[str]) -> dict[str, str]:
    return {name.lower(): value.strip("\"'") for name, value in _ATTRIBUTE.findall(tag[2] or "")}


def _with_state(tag: re.Match[str]) -> str:
    """Write out what a form's field shows, which the library drops."""
    given = _attributes(tag)
    if tag[1].lower() == "option":
        return tag[0] + "[x] " * ("selected" in given)
    kind = given.get("type", "text").lower()
    if kind in ("checkbox", "radio"):
        shown = "[x]" if "checked" in given else "[ ]"
    elif kind in ("hidden", "password") or not (shown := given.get("value", "")):
        return tag[0]
    return f"<span{tag[2].removesuffix('/')}> {shown.replace('<', '&lt;')} </span>"  # Its attributes may hide it.


def _with_list_labels(page: str) -> str:
    """Write out the labels of lists that the library would get wrong. It only counts up, and not in a table."""
    if not re.search(r"(?i)<ol\b", page):
        return page
    written: dict[int, str] = {}
    lists: list[list[re.Match[str]]] = []
    tables = 0
    for tag in _LIST_TAG.finditer(page):
        name = tag[1].lower()
        tables += (name == "table") - (name == "/table")
        if name in ("ol", "ul"):
            lists.append([tag])
        elif name == "li" and lists:
            lists[-1].append(tag)
        elif name in ("/ol", "/ul") and lists:
            opening, *items = lists.pop()
            given = _attributes(opening)
            labels = _labels(given, items) if opening[1].lower() == "ol" else []
            counted = [str(_number(given.get("start"), 1) + at) for at in range(len(items))]
            if labels and (tables or labels != counted):
                written |= {opening.start(): f"<ul{opening[2] or ''}>", tag.start(): "</ul>"}
                written |= {item.start(): f"{item[0]}({label}) " for item, label in zip(items, labels, strict=True)}
    return _LIST_TAG.sub(lambda tag: written.get(tag.start(), tag[0]), page)


def _labels(given: dict[str, str], items: list[re.Match[str]]) -> list[str]:
    kind, step = given.get("type", "1"), -1 if "reversed" in given else 1
    if style := re.search(r"list-style[^;]*(lower|upper)-(alpha|latin|roman)", given.get("style", "")):
        kind = ("iI" if style[2] == "roman" else "aA")[style[1] == "upper"]
    number = _number(given.get("start"), 1 if step == 1 else len(items))
    labels = []
    for item in items:
        number = _number(_attributes(item).get("value"), number)
        label = str(number)
        if kind in ("a", "A") and 0 < number <= 26:
            label = ascii_lowercase[number - 1]
        elif kind in ("i", "I") and 0 < number < 100:
            label = _ROMAN[0][number // 10] + _ROMAN[1][number % 10]
        labels.append(label.upper() if kind.isupper() else label)
        number += step
    return labels


def _number(text: str | None, default: int) -> int:
    return int(text) if text and re.fullmatch(r"-?[0-9]{1,9}", text) else default
