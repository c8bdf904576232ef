import os
from concurrent.futures import ThreadPoolExecutor

import pytest

from requisite_hub import CapabilityError, Confinement, Hub
from requisite_hub_servers.support import finding
from tests.support.builtins import Builtin, builtin, put


@pytest.fixture
def root(tmp_path):
    put(tmp_path, {"outside.txt": "needle outside\n"})
    root = put(
        tmp_path / "root",
        {
            "a.txt": "one\nneedle two\nthree\n",
            "src/b.py": "x = 1\r\nNEEDLE = 2\r\n",
            "src/deep/c.ts": "needle é",
            "src/run.log": "needle ignored\n",
            "build/out.py": "needle ignored\n",
            ".gitignore": "build/\n*.log\n",
            "image.bin": b"\0\1needle\n",
            ".env": "KEY=needle secret\n",
            ".env.example": "KEY=\n",
            "src/server.PEM": "needle secret\n",
            ".ssh/config": "needle secret\n",
            ".git/config": "needle secret\n",
        },
    )
    (root / "out.txt").symlink_to(tmp_path / "outside.txt")
    (root / "up").symlink_to(tmp_path)
    (root / "innocent.txt").symlink_to(root / ".env")
    return root


@pytest.fixture
def files(make_hub, root):
    return builtin(make_hub, "filesystem", root=root, write=True)


def found(files, **arguments):
    return [(match["path"], match["line"], match["text"]) for match in files("grep", **arguments)["matches"]]


def test_it_is_read_only_unless_asked(make_hub, root):
    names = builtin(make_hub, "filesystem", root=root).tools.names
    assert sorted(names) == ["filesystem_glob", "filesystem_grep", "filesystem_list", "filesystem_read"]


def test_a_long_file_comes_whole_in_parts(files, root):
    text = "".join(f"line {number}\n" for number in range(30_000))
    put(root, {"long.txt": text})
    parts, line = [], 1
    while line:
        part = files("read", path="long.txt", line=line)
        parts.append(part["text"])
        line = part["next_line"]
    assert len(parts) > 2 and "".join(parts) == text
    assert files.result("read", path="a.txt", line=2, limit=1).text.startswith("needle two\n\n[Of 3 lines")
    assert "only 3 lines" in files.error("read", path="a.txt", line=9)


def test_an_endless_line_is_cut_and_says_so(files, root):
    put(root, {"wide.txt": "x" * 200_000 + "\nend"})
    part = files("read", path="wide.txt")
    assert (len(part["text"]), part["line_cut"], part["next_line"]) == (100_000, True, 2)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-be", "utf-32"])
@pytest.mark.parametrize("line_break", ["\n", "\r\n", "\r"])
def test_text_reads_alike_however_it_was_saved_and_an_edit_keeps_that(files, root, encoding, line_break):
    put(root, {"t.txt": f"café{line_break}two{line_break}".encode(encoding)})
    assert files.result("read", path="t.txt").text == "café\ntwo\n"
    files("edit", path="t.txt", old="café\ntwo", new="a\\1\nb")
    assert (root / "t.txt").read_bytes() == f"a\\1{line_break}b{line_break}".encode(encoding)


def test_what_is_not_unicode_text_is_named(files, root):
    put(root, {"old.txt": "a\ncafé".encode("cp1252")})
    os.mkfifo(root / "pipe")
    assert "not UTF-8 text (line 2)" in files.error("read", path="old.txt")
    assert files("read", path="old.txt", encoding="cp1252")["text"] == "a\ncafé"
    assert "cannot be written" in files.error("edit", path="old.txt", old="a\n", new="日", encoding="cp1252")
    assert "binary" in files.error("read", path="image.bin")
    assert "no file" in files.error("read", path="pipe")


def test_a_list_leaves_out_what_is_out_of_reach(files):
    *names, notice = files.result("list").text.splitlines()
    assert names == [".env.example", ".gitignore", "a.txt", "build/", "image.bin", "src/"]
    assert notice == "[Out of reach, and left out: 6.]"
    assert files("list", limit=1)["truncated"]


def test_no_tool_leaves_the_root_or_touches_a_secret(files, root, tmp_path):
    paths = ["../outside.txt", str(tmp_path / "outside.txt"), "out.txt", "up/outside.txt", "up/new.txt", "innocent.txt"]
    paths += [".env", "src/../.env", ".ENV", "src/server.PEM", ".ssh/config", ".git/config", ".git/hooks/pre-commit"]
    (root / "loop").symlink_to("loop")
    paths.append("loop/../out.txt")
    tools = {"read": {}, "list": {}, "glob": {"pattern": "*"}, "grep": {"pattern": "."}, "write": {"text": "x"}}
    for tool, arguments in (tools | {"edit": {"old": "needle", "new": "x"}}).items():
        for path in paths:
            error = files.error(tool, path=path, **arguments)
            assert "outside the folder" in error or "out of reach" in error
    assert (root / ".env").read_text() == "KEY=needle secret\n"
    assert not (tmp_path / "new.txt").exists()
    assert "not a path" in files.error("read", path="a\0b")


def test_the_hubs_own_files_are_out_of_reach(make_hub, tmp_path, monkeypatch):
    monkeypatch.setenv("REQUISITE_HUB_HOME", str(tmp_path / "home"))
    put(tmp_path, {"home/state/token": "needle", "hub.db": ""})
    servers = {"f": {"builtin": "filesystem", "root": ".", "write": True}}
    hub = make_hub(mcpServers=servers, store="sqlite:///hub.db", audit={"path": "audit.log"})
    files = Builtin(hub, "f")
    for path in ("hub.json", "hub.yaml", "hub.db", "hub.db-wal", "audit.log", "home/state/token"):
        assert "out of reach" in files.error("write", path=path, text="")
    assert found(files, pattern="needle|mcpServers") == []


def test_grep_skips_secrets_links_binaries_and_ignored_files(files):
    everywhere = [("a.txt", 2, "needle two"), ("src/b.py", 2, "NEEDLE = 2"), ("src/deep/c.ts", 1, "needle é")]
    assert found(files, pattern="needle", ignore_case=True) == everywhere
    assert found(files, pattern="needle", path="src") == everywhere[2:]
    assert found(files, pattern=r"= 2$", glob="*.py") == everywhere[1:2]
    assert found(files, pattern="two", path="a.txt") == everywhere[:1]
    assert found(files, pattern="secret|outside", ignored=True, glob="**") == []
    assert found(files, pattern=r"one\s+needle") == []
    assert len(found(files, pattern="ignored", ignored=True)) == 2
    assert len(found(files, pattern="ignored", path="build")) == 1


def test_grep_takes_any_pattern_as_a_pattern(files, root):
    put(root, {"odd\nname.txt": "--files (\n\nend\n", "wide.txt": "wide" * 1000, "u.txt": "sixteen".encode("utf-16")})
    assert found(files, pattern="--files (", literal=True) == [("odd\nname.txt", 1, "--files (")]
    assert found(files, pattern="^$") == [("odd\nname.txt", 2, "")]
    assert found(files, pattern="sixteen") == [("u.txt", 1, "sixteen")]
    assert len(found(files, pattern="wide")[0][2]) == 501
    assert "within one line" in files.error("grep", pattern="a\nb")
    assert "set `literal`" in files.error("grep", pattern="(")
    assert files("grep", pattern="e", limit=1)["truncated"]


def test_a_pattern_that_backtracks_for_ever_is_stopped(files, root, monkeypatch):
    monkeypatch.setattr(finding, "SECONDS", 0.3)
    put(root, {"slow.txt": "a" * 100 + "!"})
    assert "took more than" in files.error("grep", pattern="^(a|aa)+$")
    assert "too large" in files.error("grep", pattern="((a{1000}){1000}){1000}")


def test_glob(files):
    def paths(pattern, **more):
        return files("glob", pattern=pattern, **more)["paths"]

    assert paths("*.py") == ["src/b.py"]
    assert paths("*.py", ignored=True) == ["build/out.py", "src/b.py"]
    assert paths("src/**/*.{py,ts}") == ["src/b.py", "src/deep/c.ts"]
    assert paths("deep/*", path="src") == ["src/deep/c.ts"]
    assert paths(".env*") == [".env.example"]
    assert "fewer alternatives" in files.error("glob", pattern="{a,b}" * 20)
    assert "starts from `path`" in files.error("glob", pattern="../*")


def test_a_write_replaces_the_file_in_one_step_and_keeps_its_mode(files, root):
    (root / "a.txt").chmod(0o750)
    with (root / "a.txt").open() as reader:
        files("write", path="a.txt", text="new")
        assert reader.read().startswith("one")
    assert ((root / "a.txt").read_text(), (root / "a.txt").stat().st_mode & 0o777) == ("new", 0o750)
    files("write", path="made/here/n.txt", text="é")
    assert [path.name for path in (root / "made/here").iterdir()] == ["n.txt"]
    (root / "a.txt").chmod(0o444)
    assert "read-only" in files.error("write", path="a.txt", text="")
    assert "not a plain file" in files.error("write", path="src", text="")


def test_an_edit_needs_one_clear_place(files, root):
    assert "not in" in files.error("edit", path="a.txt", old="four", new="")
    assert "occurs 6 times" in files.error("edit", path="a.txt", old="e", new="")
    files("edit", path="a.txt", old="e", new="", every=True)
    assert (root / "a.txt").read_text() == "on\nndl two\nthr\n"


def test_edits_at_once_all_land(files, root):
    put(root, {"n.txt": "".join(f"<{number}>" for number in range(20))})
    with ThreadPoolExecutor(8) as threads:
        list(threads.map(lambda number: files("edit", path="n.txt", old=f"<{number}>", new="x"), range(20)))
    assert (root / "n.txt").read_text() == "x" * 20


def test_a_script_gets_its_working_folder(root, monkeypatch):
    monkeypatch.chdir(root)
    with Hub() as hub:
        assert Builtin(hub, "filesystem")("read", path="a.txt")["lines"] == 3


def test_a_wrong_option_is_named(make_hub, root):
    with pytest.raises(CapabilityError, match="not a folder"):
        builtin(make_hub, "filesystem", root=root / "absent")
    with pytest.raises(CapabilityError, match="'write' is wrong"):
        builtin(make_hub, "filesystem", root=root, write="maybe")


def test_the_hubs_own_process_is_out_of_reach():
    assert not Confinement("/").allows(f"/proc/{os.getpid()}/environ")


def test_a_confinement_from_plain_paths_walks_what_is_in_reach(root):
    walked = Confinement(root, [root / "src/deep"]).walk(root, skip=lambda entry: entry.name.startswith((".", "build")))
    assert [path.relative_to(root).as_posix() for path in walked] == ["a.txt", "image.bin", "src/b.py", "src/run.log"]


@pytest.mark.parametrize("encoding", ["utf-16-be", "utf-16-le", "utf-32-be", "utf-8"])
def test_an_edit_keeps_the_byte_order(make_hub, tmp_path, encoding):
    folder = put(tmp_path / "marked", {"a.txt": "\ufeffone two".encode(encoding)})
    builtin(make_hub, "filesystem", root=str(folder), write=True)("edit", path="a.txt", old="two", new="三")
    assert (folder / "a.txt").read_bytes() == "\ufeffone 三".encode(encoding)


def test_every_database_that_the_config_names_is_out_of_reach(make_hub, tmp_path):
    hub = make_hub(
        mcpServers={"files": {"builtin": "filesystem", "root": ".", "write": True}},
        store="sqlite:///hub.db",
        agents={"butler": {"model": "openai:any", "memory": "sqlite:///chats.db"}},
        knowledge={"notes": {"store": {"path": "notes.db"}}},
    )
    for path in ("chats.db", "chats.db-wal", "notes.db", "hub.db-memory/any/memory.sqlite"):
        assert "out of reach" in hub.requires("files").call("files_write", path=path, text="").text


def test_what_was_not_searched_is_counted(files, root, monkeypatch):
    monkeypatch.setattr(finding, "LARGEST_FILE", 1000)
    old = "Müller owes 5\n".encode("cp1252")
    put(root, {"old.csv": old, "app.txt": b"start\n\0\0\nERROR\n", "big.txt": "x" * 2000})
    put(root, {"wide.txt": "found\n".encode("utf-16-le"), "mac.txt": "one\rcafe\u0301\r"})
    result = files.result("grep", pattern="ERROR|Müller")
    assert result.text.startswith("[Nothing found in what was searched.]\n[Not searched: ")
    assert {one["reason"].split()[0]: (one["count"], one["examples"]) for one in result.structured["skipped"]} == {
        "left": (2, ["build/", "src/run.log"]),
        "not": (1, ["old.csv"]),
        "out": (6, []),
        "over": (1, ["big.txt"]),
        "with": (2, ["app.txt", "image.bin"]),
    }
    assert "Give the `encoding`" in files.error("grep", pattern="Müller", path="old.csv")
    assert "binary" in files.error("grep", pattern="ERROR", path="app.txt")
    assert found(files, pattern="Müller", encoding="cp1252") == [("old.csv", 1, "Müller owes 5")]
    assert found(files, pattern="found|café") == [("mac.txt", 2, "café"), ("wide.txt", 1, "found")]
    assert "src/run.log" in files.result("glob", pattern="*.log").text.partition("Not searched")[2]
    assert "No file in 'src/deep' fits" in files.error("grep", pattern="x", path="src/deep", glob="*.pyy")


def test_patterns_have_pythons_syntax(files, root):
    lines = ['print(f"row{i}")', "row = 2", "color", "colour", "ab ab", "A1", "x" * 900 + "far"]
    put(root, {"only/f.txt": "\n".join(lines)})
    patterns = {"row{i}": [1], "colou?r": [3, 4], "colou{0}r": [3], r"(\w+) \1": [5], r"row(?!\{)": [2], r"\x411": [6]}
    patterns |= {r"\Arow": [2], "zzz|[A]1": [6], r"zzz|\p{Lu}\d": [6], "(?i)COLOR": [3], "zzz|ab ab": [5]}
    for pattern, numbers in patterns.items():
        assert [line for _, line, _ in found(files, pattern=pattern, path="only")] == numbers, pattern
    assert found(files, pattern="far")[0][2].endswith("xfar")
    assert "two readings" in files.error("grep", pattern=r"\<row")
    assert "two readings" in files.error("grep", pattern=r"row\|column")
    assert "within one line" in files.error("grep", pattern=r"a\nb")


def test_a_glob_that_fits_no_file_says_what_it_passed(files, root):
    put(root, {"app/[id]/page.tsx": "needle\n", "app/i/page.tsx": ""})
    assert files("glob", pattern="app/[id]/*")["paths"] == ["app/[id]/page.tsx", "app/i/page.tsx"]
    assert "only as a folder (add /** for its files): src/deep/" in files.result("glob", pattern="**/deep").text
    refusal = files.error("grep", pattern="needle", glob="*.rs")
    assert "nothing was searched" in refusal and "build/" in refusal


def test_places_that_overlap_are_not_one_clear_place(files, root):
    put(root, {"rows.txt": "top\r\n0,0\r\n0,0\r\n0,0\r\nend\r\n"})
    assert "2 times" in files.error("edit", path="rows.txt", old="0,0\n0,0", new="1,1")
    files("edit", path="rows.txt", old="\nend", new="")
    assert (root / "rows.txt").read_bytes() == b"top\r\n0,0\r\n0,0\r\n0,0\r\n"


def test_alternatives_in_another_syntax_are_not_taken_for_a_name(files):
    for pattern in ("**/*.@(ts|py)", "*.ts|*.py", "*.ts,*.py", "*.ts, *.py"):
        assert "braces" in files.error("glob", pattern=pattern)
    assert files("glob", pattern="{*.ts,*.py}")["paths"] == ["src/b.py", "src/deep/c.ts"]
