"""A worktree is removed, and nothing that its agent wrote goes with it."""

import subprocess
from pathlib import Path

import pytest

from requisite_hub import Agent, Hub, Worktree
from requisite_hub.testing import ScriptedModel, call
from tests.support.builtins import put

IDENTITY = "-c user.name=A -c user.email=a@example.com"


@pytest.fixture
def root(tmp_path):
    root = put(tmp_path / "repo", {".gitignore": "out/\n", "old/a.txt": "a\n"})
    for command in ("init -q", "add .", f"{IDENTITY} commit -qm First"):
        subprocess.run(["git", *command.split()], cwd=root, check=True)
    return root


def test_a_new_repository_or_a_detached_head_loses_nothing(root):
    command = "git checkout -q --detach; echo b > old/a.txt; git init -q new; echo n > new/n.txt"
    model = ScriptedModel(call("shell", command=command), "Done.")
    with Hub(approve=lambda _: True) as hub:
        output = hub.add(Worktree(Agent("w", model=model, requires=["shell"]), root, sandbox=False)).run("Go.").output
    assert output["files"] == ["old/a.txt"] and "new/n.txt" in output["ignored"]
    assert subprocess.check_output(["git", "show", f"{output['branch']}:old/a.txt"], cwd=root) == b"b\n"


def test_what_git_does_not_take_is_kept_and_named(root):
    inner = f"git init -q inner; cd inner; echo inner > n.txt; git add .; git {IDENTITY} commit -qm N"
    model = ScriptedModel(
        call("filesystem_write", path="out/report.md", text="a day's work"), call("shell", command=inner), "Done."
    )
    with Hub(approve=lambda _: True) as hub:
        result = hub.add(Worktree(Agent("writer", model=model, requires=["shell"]), root, sandbox=False)).run("Write.")
    kept = Path(result.output["ignored_in"])
    assert f"is kept in {kept}: inner/n.txt, out/report.md" in result.content
    assert (kept / "out/report.md").read_text() == "a day's work"
    assert sorted(path.name for path in kept.iterdir()) == ["inner", "out"]
    assert subprocess.check_output(["git", "log", "--format=%s"], cwd=kept / "inner") == b"N\n"
    assert len(subprocess.check_output(["git", "worktree", "list"], cwd=root).splitlines()) == 1


@pytest.mark.parametrize(
    "setting",
    [
        "git sparse-checkout set other",
        "git sparse-checkout set --cone --sparse-index other",
        "git config core.ignoreStat true",
        "git config core.autocrlf true && git config core.safecrlf true",
    ],
)
def test_no_setting_of_the_repository_hides_a_change(root, setting):
    put(root, {"old/untouched.txt": "u\n"})
    subprocess.run(f"git add . && git {IDENTITY} commit -qm More && {setting}", shell=True, cwd=root, check=True)
    written = ["old/a.txt", "old/new.txt"]
    model = ScriptedModel(*(call("filesystem_write", path=path, text="work\n") for path in written), "Done.")
    with Hub() as hub:
        output = hub.add(Worktree(Agent("w", model=model), root)).run("Go.").output
    assert output["files"] == written
    assert subprocess.check_output(["git", "show", f"{output['branch']}:old/a.txt"], cwd=root) == b"work\n"
