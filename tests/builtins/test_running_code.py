import asyncio
import re
import shutil
import subprocess
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import psutil
import pytest

from requisite_hub import Agent, CapabilityError, Permission
from requisite_hub.testing import ScriptedModel, call
from requisite_hub_servers import python as python_server
from requisite_hub_servers.support.covers import CoverWatch
from tests.support.builtins import builtin, put, site
from tests.support.hubs import auntil, until
from tests.support.services import needs


@pytest.fixture
def root(tmp_path):
    return put(tmp_path / "root", {"a.txt": "one\n", ".env": "hush\n", ".ssh/id": "hush\n", ".git/HEAD": "head\n"})


@pytest.fixture
def bwrap():
    trial = ["bwrap", "--unshare-all", "--ro-bind", "/", "/", "--proc", "/proc", "true"]
    needs(shutil.which("bwrap") and subprocess.run(trial).returncode == 0, "needs a working bubblewrap on PATH")


@pytest.fixture(params=[True, False], ids=["sandboxed", "bare"])
def make_shell(request, make_hub, root):
    if request.param:
        request.getfixturevalue("bwrap")
    return lambda **options: builtin(make_hub, "shell", root=root, sandbox=request.param, **options)


def sleeping(seconds):
    return [one for one in psutil.process_iter(["cmdline"]) if one.info["cmdline"] == ["sleep", seconds]]


def test_a_command_runs_in_the_root(make_shell, root):
    shell = make_shell()
    ran = shell("shell", command="cat a.txt - | tee b.txt; echo oops >&2; exit 3", stdin="two")
    assert (ran["stdout"], ran["stderr"], ran["exit_code"]) == ("one\ntwo", "oops\n", 3)
    assert (root / "b.txt").read_text() == "one\ntwo"
    assert Permission.of(shell.tools.definitions[0]) is Permission.DANGEROUS


def test_its_environment_holds_nothing_of_the_hubs(make_shell, tmp_path, monkeypatch):
    monkeypatch.setenv("SOME_TOKEN", "hush")
    put(tmp_path, {".env": "OTHER=hush\n"})
    printed = make_shell(variables={"GIVEN": "yes"})("shell", command="env")["stdout"]
    assert "GIVEN=yes" in printed and "hush" not in printed


def test_time_output_and_memory_are_capped(make_shell):
    ran = make_shell(seconds=1)("shell", command="echo begun; sleep 731 & sleep 731")
    assert (ran["timed_out"], ran["exit_code"], ran["stdout"]) == (True, None, "begun\n")
    until(lambda: not sleeping("731"))
    shell = make_shell(memory_mb=50)
    ran = shell("shell", command="head -c 5000000 /dev/zero | tr '\\0' x")
    assert (len(ran["stdout"]), ran["truncated"], ran["exit_code"]) == (50_000, True, 0)
    assert shell("shell", command="dd if=/dev/zero of=/dev/null bs=10M count=1")["exit_code"] == 0
    assert "memory" in shell("shell", command="dd if=/dev/zero of=/dev/null bs=100M count=1")["stderr"]


@pytest.mark.anyio
async def test_nothing_outlives_a_call_that_ends_or_is_cancelled(make_shell):
    shell = make_shell()
    assert not shell("shell", command="sleep 732 &")["timed_out"]
    call = asyncio.ensure_future(shell.tools.acall("shell", command="sleep 733"))
    await auntil(lambda: sleeping("733"))
    call.cancel()
    await auntil(lambda: not sleeping("732") and not sleeping("733"))


def test_the_sandbox_shows_the_root_less_its_secrets(bwrap, make_hub, root, tmp_path):
    put(tmp_path, {"outside.txt": "hush\n", "tools/t.txt": "tool\n", "tools/.env": "hush\n"})
    shell = builtin(make_hub, "shell", root=root, readable=["tools"])
    ran = shell("shell", command="cat .env .ssh/id ../outside.txt ../hub.json ../tools/.env ../tools/t.txt .git/HEAD")
    assert (ran["stdout"], ran["sandboxed"]) == ("tool\n", True)
    with_git = builtin(make_hub, "shell", root=root, git=True)
    assert with_git("shell", command="cat .git/HEAD; touch .git/hook || echo refused")["stdout"] == "head\nrefused\n"
    for command in ("touch .git/hook", "mv .env open", "touch ../tools/new"):
        assert shell("shell", command=command)["exit_code"]
    assert builtin(make_hub, "shell", root=root, write=False)("shell", command="touch new")["exit_code"]


def test_the_sandbox_keeps_the_hubs_own_files_in_place(bwrap, make_hub, tmp_path):
    put(tmp_path, {"code/tools.py": "def setup(hub): 'hush'\n"})
    hub = make_hub(mcpServers={"shell": {"builtin": "shell", "root": "."}}, modules=["code/tools.py"])
    ran = hub.requires("shell").call("shell", command="cat hub.json code/tools.py; mv code moved").structured
    assert not ran["stdout"] and (tmp_path / "code").is_dir()


def test_a_command_cannot_create_what_the_hub_would_read(bwrap, make_hub, tmp_path):
    hub = make_hub(mcpServers={"shell": {"builtin": "shell", "root": "."}}, store="sqlite:///data/hub.db")
    names = (".env", "hub.yaml", ".mcp.json", ".git", "data/hub.db", "data/hub.db-wal")
    plant = f"for f in {' '.join(names)}; do rm -rf $f; mv data moved; echo planted > $f; done"
    shell = hub.requires("shell")
    with ThreadPoolExecutor(2) as threads:
        # The first command goes on after the second has ended, and has taken its own covers away.
        slow = threads.submit(
            shell.call, "shell", command=f"touch begun; until [ -e go ]; do sleep 0.02; done; {plant}"
        )
        until((tmp_path / "begun").exists)
        shell.call("shell", command=plant)
        (tmp_path / "go").touch()
        assert slow.result().structured["sandboxed"]
    assert not any((tmp_path / name).exists() for name in (*names[:4], "moved"))
    assert not any(b"planted" in (tmp_path / name).read_bytes() for name in names[4:])
    (tmp_path / ".env").symlink_to("elsewhere")
    assert "through the link" in shell.call("shell", command=":").text


def test_a_secret_cannot_be_moved_from_under_its_cover(bwrap, make_hub, root):
    put(root, {".config/gh/hosts.yml": "hush\n", "inner/.git/config": "hush\n"})
    shell = builtin(make_hub, "shell", root=root)
    shell("shell", command="mv .config open; mv inner/.git inner/open")
    assert "hush" not in shell("shell", command="grep -r hush .")["stdout"]


def test_the_sandbox_has_no_network_unless_asked(bwrap, make_hub, root):
    with site({}) as own:
        command = f"exec 3<>/dev/tcp/127.0.0.1/{own.port}"
        assert builtin(make_hub, "shell", root=root)("shell", command=command)["exit_code"]
        assert not builtin(make_hub, "shell", root=root, network=True)("shell", command=command)["exit_code"]


def test_a_missing_or_broken_sandbox_is_never_passed_over(make_hub, root, tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", str(tmp_path))
    for option in ({}, {"sandbox": True}, {"write": False}, {"network": False}):
        with pytest.raises(CapabilityError, match="Install bwrap"):
            builtin(make_hub, "shell", root=root, **option)
    assert builtin(make_hub, "shell", root=root, sandbox=False)("shell", command=":")["sandboxed"] is False
    (put(tmp_path, {"bwrap": "#!/bin/sh\necho 'bwrap: No permissions' >&2; exit 1\n"}) / "bwrap").chmod(0o755)
    assert "nothing was run" in builtin(make_hub, "shell", root=root).error("shell", command=":")


def test_python_gives_what_it_printed_and_its_last_value(make_hub):
    python = builtin(make_hub, "python")
    outcome = python("python", code="import math\nprint('hi')\n{'b': [math.sqrt(16), 'x'], 'a': (1,)}")
    assert outcome == {"printed": "hi\n", "value": "{'b': [4.0, 'x'], 'a': (1,)}", "truncated": False}
    assert "NameError" in python.error("python", code="math")
    error = python.error("python", code="print('before')\n1 / 0")
    assert error.startswith("before\n") and "line 2" in error and "ZeroDivisionError" in error
    assert "SyntaxError" in python.error("python", code="def")


def test_python_reaches_nothing(make_hub, root, monkeypatch):
    monkeypatch.setenv("SOME_TOKEN", "hush")
    python = builtin(make_hub, "python")
    for code in (f"open({str(root / '.env')!r}).read()", "import socket", "import subprocess"):
        assert "hush" not in python.error("python", code=code)
    assert "hush" not in python.result("python", code="import os\nprint(os.getenv('SOME_TOKEN'), os.environ)").text


def test_python_is_capped(make_hub):
    assert "TimeoutError" in builtin(make_hub, "python", seconds=0.3).error("python", code="while True: pass")
    python = builtin(make_hub, "python", memory_mb=20)
    assert "MemoryError" in python.error("python", code="len('x' * 100_000_000)")
    for code in ("for _ in range(20_000): print('0123456789')", "x = [1]\nfor _ in range(40): x = [x, x]\nx"):
        result = python.result("python", code=code)
        assert result.structured["truncated"] and len(result.text) < 51_000


def test_a_missing_library_is_named(make_hub, monkeypatch):
    monkeypatch.setattr(python_server, "find_spec", lambda name: None)
    with pytest.raises(CapabilityError, match="pip install pydantic-monty"):
        builtin(make_hub, "python")


@pytest.mark.parametrize("approved", [False, True])
def test_an_agent_runs_no_command_without_approval(make_hub, root, approved):
    servers = {"shell": {"builtin": "shell", "root": str(root), "sandbox": False}}
    hub = make_hub(mcpServers=servers, approve=(lambda _: True) if approved else None)
    model = ScriptedModel(call("shell", command="touch made"), "Done.")
    hub.add(Agent("worker", model=model).requires("shell")).run("Go.")
    assert (root / "made").exists() is approved


def save(path, text="hush\n"):
    """As an editor saves a file."""
    (put(path.parent.parent, {"saved": text}) / "saved").replace(path)


def release(said):
    Path(re.search(r"paths in (\S+) and", said)[1]).unlink()


@pytest.mark.parametrize("then", ["sleep 732", "until cat .env; do :; done"])
def test_a_command_ends_unheard_when_a_covered_file_is_replaced(bwrap, make_hub, root, then):
    shell = builtin(make_hub, "shell", root=root)
    with ThreadPoolExecutor() as pool:
        running = pool.submit(shell.error, "shell", command=f"touch begun; {then}")
        until((root / "begun").exists)
        save(root / ".env")
        assert "replaced or removed .env" in running.result() and "hush" not in running.result()
    until(lambda: not sleeping("732"))
    release(running.result())
    assert "hush" not in shell("shell", command="cat .env")["stdout"]


@pytest.fixture
def unwatched(monkeypatch):
    """A hub so busy that it sees a lost cover only when the command has ended."""
    monkeypatch.setattr(CoverWatch, "_stop_when_lost", lambda *_: asyncio.sleep(0))


@pytest.mark.parametrize("is_link", [False, True])
def test_what_a_command_copied_from_under_a_lost_cover_cannot_be_read(bwrap, unwatched, make_hub, root, is_link):
    put(root, {"old.txt": "untouched\n", "src/b.txt": "two\n", "node_modules/p/c.txt": "three\n"})
    put(root, {"begun": "", "out/a": "", "made/a": "", "named/a": "", "linked/a": ""})
    (root / "linked/link").symlink_to("a")
    if is_link:
        (root / ".env").rename(root.parent / "elsewhere")
        (root / ".env").symlink_to("../elsewhere")
    shell = builtin(make_hub, "shell", root=root)
    copying = (
        "echo >> begun; until s=$(cat .env); do :; done; cp .env out/new; mkdir -p made/$s/deep; cp .env made/$s/deep; "
        "touch named/$s; echo $s | tr a-z A-Z | tee -a a.txt node_modules/p/c.txt; touch -d 2001-01-01 a.txt out/new; "
        "ln -sfn $s linked/link"
    )
    with ThreadPoolExecutor() as pool:
        running = pool.submit(shell.error, "shell", command=copying)
        until((root / "begun").read_text)
        save(root / ".env")
        said = running.result()
    assert "hush" not in said.lower() and "Tell the user" in said

    looking = "mv node_modules/p node_modules/q; ls -lR; grep -r '' ."
    seen = builtin(make_hub, "shell", root=root)("shell", command=looking)["stdout"]
    assert "hush" not in seen.lower() and "untouched" in seen and "two" in seen
    files = builtin(make_hub, "filesystem", root=root.parent)
    assert not files("grep", pattern="hush", path=str(root), ignore_case=True)["matches"]
    assert "until the user deletes" in files.error("read", path=str(root / "a.txt"))

    assert (root / ".env").read_text() == (root / "made/hush/deep/.env").read_text() == "hush\n"
    release(said)
    assert files("read", path=str(root / "a.txt"))["text"] == "one\nHUSH\n"


def test_a_quarantine_leaves_the_users_own_work_in_its_place(bwrap, unwatched, make_hub, root):
    put(root, {"docs/plan.md": "plan\n"})
    shell, files = builtin(make_hub, "shell", root=root), builtin(make_hub, "filesystem", root=root)
    with ThreadPoolExecutor() as pool:
        running = pool.submit(shell.error, "shell", command="touch begun; until cat .env; do :; done")
        until((root / "begun").exists)
        put(root, {"thesis.txt": "mine\n"})
        (root / "docs").rename(root / "manual")
        save(root / ".env")
        said = running.result()
    assert ((root / "thesis.txt").read_text(), (root / "manual/plan.md").read_text()) == ("mine\n", "plan\n")
    assert "until the user deletes" in shell.error("shell", command="ls")
    assert "until the user deletes" in files.error("read", path="thesis.txt")
    release(said)
    assert shell("shell", command="cat thesis.txt manual/plan.md")["stdout"] == "mine\nplan\n"


def test_a_cancelled_command_leaves_no_copy_in_reach_either(bwrap, unwatched, make_hub, root):
    shell, files = builtin(make_hub, "shell", root=root), builtin(make_hub, "filesystem", root=root)

    async def cancel_it():
        command = "touch begun; until cp .env new; do :; done; touch copied; sleep 734"
        call = asyncio.ensure_future(shell.tools.acall("shell", command=command))
        await auntil((root / "begun").exists)
        save(root / ".env")
        await auntil((root / "copied").exists)
        call.cancel()
        await auntil(lambda: not sleeping("734"))

    asyncio.run(cancel_it())
    until(lambda: files.result("read", path="new").is_error)
