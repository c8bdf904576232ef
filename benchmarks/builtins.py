"""The built-in servers through the hub, each beside the bare program or library that does the same job."""

import csv
import random
import shutil
import sqlite3
import subprocess
import tempfile
from collections import defaultdict
from contextlib import closing
from pathlib import Path
from unittest import mock

from benchmarks.harness import Row, median_ms
from requisite_hub import Hub


def measure(quick):
    seconds = 0.3 if quick else 1.0
    with tempfile.TemporaryDirectory() as folder, mock.patch.dict("os.environ", REQUISITE_HUB_HOME=f"{folder}/home"):
        root = Path(folder, "root")
        count = _make_tree(root, 2000 if quick else 20_000)
        sandbox = {"sandbox": bool(shutil.which("bwrap"))}
        with Hub() as hub:
            for name in ("filesystem", "git", "data", "shell"):
                hub.add_server(name, builtin=name, root=str(root), **({} if name != "shell" else sandbox))
            tools = hub.requires("filesystem", "git", "data", "shell", "python", "memory", "calculator")

            def call(name, **arguments):
                return tools.call(name, arguments).raise_for_error().structured

            yield from _searching(call, root, count, seconds)
            yield from _programs(call, root, count, seconds)
            yield from _tables(call, root, 20_000 if quick else 200_000, seconds)
            yield from _memory(call, 200 if quick else 2000, seconds)


def _make_tree(root, count):
    """Files of about 8 KB, of which one in 200 holds the word that is searched for."""
    pick = random.Random(1)
    words = ["".join(pick.choices("abcdefghijklmnopqrstuvwxyz", k=7)) for _ in range(5000)]
    lines = [" ".join(pick.choices(words, k=8)) + "\n" for _ in range(5000)]
    for number in range(count):
        file = root / f"part{number % 20}" / f"module{number % 500}" / f"file{number}.py"
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_text("".join(pick.choices(lines, k=128)) + f"def find_me_{number}():\n" * (number % 200 == 0))
    _output(root, "git", "init", "-q")
    return count


def _output(root, *command):
    return subprocess.run(command, cwd=root, check=True, capture_output=True, text=True).stdout


def _searching(call, root, count, seconds):
    pattern, has_ripgrep = r"def find_me_\d+", shutil.which("rg")

    def grep():
        assert len(call("filesystem_grep", pattern=pattern)["matches"]) == count // 200

    def ripgrep():
        assert _output(root, "rg", "-n", pattern, ".").count("\n") == count // 200

    def glob():
        assert len(call("filesystem_glob", pattern="*00.py")["paths"]) == count // 100 - 1

    peers = {"ripgrep": median_ms(ripgrep, seconds)} if has_ripgrep else {}
    yield Row(f"grep, {count:,} files", "ms", median_ms(grep, seconds), peers, target=1 / 3 if peers else None)
    peers = {"pathlib": median_ms(lambda: list(root.rglob("*00.py")), seconds)}
    yield Row(f"glob, {count:,} files", "ms", median_ms(glob, seconds), peers)
    small = "part0/module0/file0.py"
    yield Row("read 8 KB", "ms", median_ms(lambda: call("filesystem_read", path=small), seconds))


def _programs(call, root, count, seconds):
    _output(root, "git", "add", "part0", "part1")
    _output(root, "git", "-c", "user.name=A", "-c", "user.email=a@example.com", "commit", "-qm", "Start")
    peers = {"git": median_ms(lambda: _output(root, "git", "status", "--porcelain", "-uall"), seconds)}
    yield Row(f"git status, {count:,} files", "ms", median_ms(lambda: call("git_status"), seconds), peers)
    peers = {"git": median_ms(lambda: _output(root, "git", "log"), seconds)}
    yield Row("git log", "ms", median_ms(lambda: call("git_log"), seconds), peers)
    kind = "in bubblewrap" if call("shell", command="true")["sandboxed"] else "with no sandbox"
    yield Row(f"shell {kind}, {count:,} files", "ms", median_ms(lambda: call("shell", command="true"), seconds))
    assert call("python", code="6 * 7")["value"] == call("calculator", expression="6 * 7")["text"] == "42"
    yield Row("python, one line", "ms", median_ms(lambda: call("python", code="6 * 7"), seconds))
    yield Row("calculator", "ms", median_ms(lambda: call("calculator", expression="6 * 7"), seconds))


def _tables(call, root, count, seconds):
    pick, file = random.Random(2), root / "sales.csv"
    rows = [
        (number, f"city{pick.randrange(50)}", f"2024-03-{pick.randint(10, 28)}", pick.randrange(10**5) / 4)
        for number in range(count)
    ]
    with file.open("w", newline="") as opened:
        csv.writer(opened).writerows([("id", "city", "day", "amount"), *rows])
    expected = defaultdict(float)
    for _, city, _, amount in rows:
        expected[city] += amount
    query = "SELECT city, sum(amount) FROM data GROUP BY city"

    def again():
        assert dict(call("data_sql", path=file.name, query=query)["rows"]) == expected

    def first():
        file.touch()
        again()

    def bare():
        with file.open(newline="") as opened, closing(sqlite3.connect(":memory:")) as database:
            database.execute("CREATE TABLE data (id INTEGER, city TEXT, day TEXT, amount REAL)")
            database.executemany("INSERT INTO data VALUES (?, ?, ?, ?)", list(csv.reader(opened))[1:])
            assert dict(database.execute(query)) == expected

    peers = {"csv and sqlite3": median_ms(bare, seconds)}
    yield Row(f"SQL on {count:,} CSV rows, first query", "ms", median_ms(first, seconds), peers)
    yield Row(f"SQL on {count:,} CSV rows, later queries", "ms", median_ms(again, seconds), peers)
    computing = "SELECT sum(amount * 1.25 - 2) FROM data WHERE amount * 2 > 100.5"
    computed = sum(row[3] * 1.25 - 2 for row in rows if row[3] * 2 > 100.5)

    def compute():
        assert call("data_sql", path=file.name, query=computing)["rows"] == [[computed]]

    with closing(sqlite3.connect(":memory:")) as database:
        database.execute("CREATE TABLE data (id INTEGER, city TEXT, day TEXT, amount REAL)")
        database.executemany("INSERT INTO data VALUES (?, ?, ?, ?)", rows)
        peers = {"sqlite3, not exact": median_ms(lambda: database.execute(computing).fetchall(), seconds)}
    yield Row(f"SQL on {count:,} CSV rows, arithmetic", "ms", median_ms(compute, seconds), peers)


def _memory(call, count, seconds):
    for number in range(count):
        call("memory_remember", text=f"Customer c{number} prefers to be called on day {number % 7}.")

    def search():
        assert "c77 " in call("memory_search", query="when to call c77")["memories"][0]["text"]

    yield Row(f"memory search, {count:,} memories", "ms", median_ms(search, seconds))
    yield Row(f"memory index, {count:,} memories", "ms", median_ms(lambda: call("memory_index"), seconds))
