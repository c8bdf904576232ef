"""Reads HTML the same way for the `web` server and for knowledge."""

import json
import re
from typing import Any

_DECLARED = re.compile(rb"""<(?:meta[^>]{0,200}charset|\?xml[^>]{0,200}encoding)\s*=\s*["']?([\w-]+)""", re.IGNORECASE)
_SUPERSETS = {"iso-8859-1": "cp1252", "us-ascii": "cp1252", "gb2312": "gb18030", "shift_jis": "cp932"}
"""What browsers take these names to mean."""
_OPENS = re.compile(r"""(?i)<(?=body\b|[^<>]*?=\s?["']?(?:tabpanel|until-found)\b)[^<>]*>""")
"""The tags of what is hidden only until a reader opens it, or until the page has loaded."""
_HIDING = re.compile(r"(?i)(?<=\s)(?=(?:hidden|style)\b)")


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
        return convert(page, ConversionOptions(preprocessing=whole, **options))
