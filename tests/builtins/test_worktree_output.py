"""A worktree is removed, and nothing that its agent wrote goes with it."""

import subprocess
from pathlib import Path

from requisite_hub import Agent, Hub, Worktree
from requisite_hub.testing import ScriptedModel, call
from tests.support.builtins import put


def test_what_git_does_not_take_is_kept_and_named(tmp_path):
    root = put(tmp_path / "repo", {".gitignore": "out/\n", "old/a.txt": "a\n"})
    identity = "-c user.name=A -c user.email=a@example.com"
    for command in ("init -q", "add .", f"{identity} commit -qm First"):
        subprocess.run(["git", *command.split()], cwd=root, check=True)
    inner = f"git init -q inner; cd inner; echo inner > n.txt; git add .; git {identity} commit -qm N"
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
