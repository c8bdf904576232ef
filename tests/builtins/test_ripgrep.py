"""`grep` gives one answer, with or without ripgrep."""

import os
import random
import shutil

import pytest

from requisite_hub_servers.support import finding, ripgrep
from requisite_hub_servers.support.patterns import line_pattern
from tests.support.builtins import builtin, put
from tests.support.services import needs

ODD = {
    "old.txt": "café ab\n".encode("cp1252"),
    "wide.txt": "ab\n".encode("utf-16"),
    "mac.txt": "cafe\u0301\rab\r",
    "breaks.txt": "x\rab\r\n",
    "image.bin": b"\x89\1\0\0\2",
    "nul.bin": b"\0\1ab-ab-",
    "late.bin": b"x" * 200_000 + b"\0",
    "empty.txt": "",
    ".gitignore": "*.log\n",
    ".ignore": "plain/1*\n",
    ".hidden/a.txt": "ab\n",
    "run.log": "ab\n",
    "server.key": "ab\n",
}
LETTERS = [*"aAbBkK1 .-{\néÉ\u212a\u0131日\u0663", "e\u0301"]
PIECES = r"a B k i \d \w \s \W . [ab] [^a] [[:upper:]] \p{L} \. \b \B ^ $ (a|1) (?:b-)+ a* b{2} \d+? | é (?=a) \{ {x}"


@pytest.fixture
def root(tmp_path, monkeypatch):
    needs(shutil.which("rg"), "needs ripgrep on PATH")
    monkeypatch.setattr(finding, "FEW_FILES", 0)
    monkeypatch.setattr(ripgrep, "SETTLED", -60)
    pick = random.Random(19)
    plain = {f"plain/{number}.txt": "".join(pick.choices(LETTERS, k=8)) for number in range(30)}
    return put(tmp_path / "root", {**plain, **{f"plain/{name}": content for name, content in ODD.items()}, "0.txt": ""})


@pytest.fixture
def read(monkeypatch):
    """The files that the server itself has read."""
    names, text_of = [], finding.FileSearch._text
    monkeypatch.setattr(finding.FileSearch, "_text", lambda *given: names.append(given[1]) or text_of(*given))
    return names


def test_matches_and_counts_are_the_same_either_way(make_hub, root, read, monkeypatch):
    files, pick = builtin(make_hub, "filesystem", root=root), random.Random(19)
    patterns = ["".join(pick.choices(PIECES.split(), k=pick.randint(1, 3))) for _ in range(40)]
    asked = [{"pattern": pattern, "ignore_case": pick.random() < 0.3} for pattern in (*patterns, "café", "^ab$")]
    asked += [{"pattern": "ab", "ignored": True}, {"pattern": "b.", "literal": True, "path": "plain", "glob": "*.txt"}]
    with_it = [files("grep", **arguments) for arguments in asked]
    fewer = len(read)
    monkeypatch.setenv("PATH", "")
    assert [files("grep", **arguments) for arguments in asked] == with_it
    assert fewer < len(read) - fewer
    assert with_it[-3]["skipped"][-1]["examples"] == ["plain/image.bin", "plain/late.bin", "plain/nul.bin"]


@pytest.mark.parametrize("doubt", [None, "a folder has just changed", "a hard link", "rg is in the root"])
def test_it_is_not_believed_where_it_could_tell_of_a_secret(make_hub, root, read, monkeypatch, doubt):
    if doubt == "a folder has just changed":
        monkeypatch.setattr(ripgrep, "SETTLED", 600)
    elif doubt == "a hard link":
        os.link(put(root, {".env": "hush"}) / ".env", root / "plain/other.txt")
    elif doubt:
        (root / "rg").symlink_to(shutil.which("rg"))
        monkeypatch.setenv("PATH", str(root))
    builtin(make_hub, "filesystem", root=root)("grep", pattern="absent")
    assert ("plain/2.txt" in read) == bool(doubt)


def test_a_pattern_that_is_not_understood_is_not_passed_on():
    for pattern in (r"(a)\1", "(?<!a)b", "(?x)a b", r"\x41", "[]a]", "a{,2}"):
        assert ripgrep.widened(line_pattern(pattern, False, False)) is None
