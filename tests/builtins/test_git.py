import subprocess

import pytest

from requisite_hub import CapabilityError
from tests.support.builtins import builtin, put


def run(root, *arguments):
    return subprocess.run(["git", *arguments], cwd=root, check=True, capture_output=True, text=True).stdout.strip()


def commit(root, message, files):
    run(put(root, files), "add", "-A")
    run(root, "commit", "-m", message)


@pytest.fixture
def root(tmp_path, monkeypatch):
    put(tmp_path, {"gitconfig": "[user]\nname = Ada\nemail = ada@example.com\n"})
    monkeypatch.setenv("GIT_CONFIG_GLOBAL", str(tmp_path / "gitconfig"))
    monkeypatch.setenv("GIT_CONFIG_NOSYSTEM", "1")
    root = tmp_path / "repo"
    run(tmp_path, "init", "-b", "main", "repo")
    commit(root, "First\n\nWith a body.", {"a.txt": "one\n", "sub/b é.txt": "bee\n", ".env": "KEY=hush1\n"})
    commit(root, "Second", {"a.txt": "two\n", ".env": "KEY=hush2\n", 'odd "x"/k.pem': "hush3\n"})
    return root


@pytest.fixture
def git(make_hub, root):
    return builtin(make_hub, "git", root=root, write=True)


def test_status_and_diff(git, root):
    put(root, {"a.txt": "three\n", "new.txt": "n\n", "sub/b é.txt": "wasp\n", ".env": "KEY=hush4\n"})
    run(root, "add", "sub")
    status = git("status")
    assert (status["branch"], status["out_of_reach"]) == ("main", 1)
    assert [tuple(change.values()) for change in status["changes"]] == [
        ("a.txt", None, "modified"),
        ("sub/b é.txt", "modified", None),
        ("new.txt", None, "untracked"),
    ]
    unstaged = git("diff")
    assert unstaged["files"] == ["a.txt"] and "-two\n+three" in unstaged["text"] and "hush" not in str(unstaged)
    assert git("diff", staged=True)["files"] == ["sub/b é.txt"]
    assert "-one\n+two" in git("diff", since="HEAD~1", until="main")["text"]


def test_log_show_and_read(git):
    def messages(**arguments):
        return [commit["message"] for commit in git("log", **arguments)["commits"]]

    assert messages() == ["Second", "First"]
    assert messages(path="sub") == messages(skip=1) == ["First"]
    assert messages(revision="HEAD~1..main") == ["Second"]
    assert git("log", limit=1)["truncated"]
    shown = git("show", revision="HEAD~1")
    assert (shown["commit"]["message"], shown["commit"]["author"]) == ("First\n\nWith a body.", "Ada")
    assert shown["files"] == ["a.txt", "sub/b é.txt"]
    assert git("read", path="a.txt", revision="HEAD~1")["text"] == "one\n"
    assert "no file 'sub'" in git.error("read", path="sub")


def test_history_gives_no_secret_away(git, root):
    assert git("show")["out_of_reach"] == 2 and "hush" not in git.result("show").text
    blob = run(root, "rev-parse", "HEAD:.env")
    for revision in ("HEAD:.env", ":.env", blob, "HEAD^{tree}"):
        assert "not a commit" in git.error("show", revision=revision)
        assert "not a commit" in git.error("diff", since=revision)
    for path in (".env", "sub/../.env", ".git/config"):
        assert "out of reach" in git.error("read", path=path)
    assert all("never a pattern" in git.error("show", path=path) for path in ("*env", ":(glob)**"))
    commit(root, "Grow", {".env": "a\nb\nc\nd\ne\nf\ng\nh\nhush\n"})
    (root / ".env").unlink()
    commit(root, "Rename", {"plain.txt": "a\nb\nc\nd\ne\nf\ng\nh\n"})
    assert "hush" not in git.result("show").text


def test_a_conflict_gives_no_secret_away(git, root):
    run(root, "switch", "-c", "other", "HEAD~1")
    commit(root, "Other", {"a.txt": "other\n", ".env": "KEY=hush5\n"})
    with pytest.raises(subprocess.CalledProcessError):
        run(root, "merge", "main")
    assert git("diff")["files"] == ["a.txt"] and "hush" not in git.result("diff").text


def test_a_root_inside_a_repository_shows_only_itself(make_hub, root):
    git = builtin(make_hub, "git", root=root / "sub", write=True)
    put(root, {"a.txt": "changed\n", "sub/b é.txt": "changed\n"})
    assert [change["path"] for change in git("status")["changes"]] == git("diff")["files"] == ["b é.txt"]
    assert [commit["message"] for commit in git("log")["commits"]] == ["First"]
    assert git("read", path="b é.txt")["text"] == "bee\n"
    assert "outside" in git.error("read", path="../a.txt")
    run(root, "add", "a.txt")
    assert "out of reach is staged" in git.error("commit", message="All")
    git("commit", message="Mine", paths=["."])
    assert run(root, "status", "--porcelain") == "M  a.txt"


def test_arguments_never_become_options(git, root, tmp_path):
    option = f"--output={tmp_path / 'written'}"
    for tool, key in (("log", "revision"), ("show", "revision"), ("diff", "since")):
        assert "not a commit" in git.error(tool, **{key: option})
        assert "no file or folder" in git.error(tool, path=option)
    assert "cannot name a branch" in git.error("branch", name="-D")
    assert "not a commit" in git.error("branch", name="x", start="--force")
    put(root, {"--amend": "x"})
    assert git("commit", message="--amend", paths=["--amend"])["message"] == "--amend"
    assert run(root, "rev-list", "--count", "HEAD") == "3"
    assert not (tmp_path / "written").exists()


def test_the_repository_cannot_make_git_run_a_program(make_hub, root, tmp_path):
    git = builtin(make_hub, "git", root=root, write=True, skip_hooks=True)
    script = f"#!/bin/sh\necho $0 >> {tmp_path}/ran\nexit 1\n"
    hooks = ("pre-commit", "post-commit", "post-checkout", "reference-transaction", "post-index-change")
    for name in ("program", *(f"repo/.git/hooks/{hook}" for hook in hooks)):
        (put(tmp_path, {name: script}) / name).chmod(0o755)
    keys = ("core.fsmonitor", "core.pager", "diff.external", "diff.d.textconv", "diff.d.command", "gpg.program")
    for key in (*keys, "filter.f=x.clean", "filter.f=x.smudge", "filter.g.process"):
        run(root, "config", key, str(tmp_path / "program"))
    run(root, "config", "commit.gpgSign", "true")
    put(root, {".gitattributes": "*.txt diff=d filter=f=x\nsub/* filter=g\n", "a.txt": "owt\n", "sub/b é.txt": "eeb\n"})
    for tool in ("status", "log", "show"):
        git(tool)
    diff = git.result("diff").text
    assert "+owt" in diff and "filters were not run" in diff and "diff programs" in diff
    assert "never run" in git.error("commit", message="Filtered", paths=["a.txt"])
    put(root, {".gitattributes": "*.txt diff=d\n"})
    notes = " ".join(git("commit", message="Plain", paths=["a.txt"])["notes"])
    assert "pre-commit hook was not run" in notes and "not signed" in notes
    assert "post-checkout hook was not run" in git.result("branch", name="next").text
    assert not (tmp_path / "ran").exists()
    run(root, "status")
    assert (tmp_path / "ran").exists()


def test_a_filter_that_the_user_set_up_everywhere_still_runs(git, root):
    run(root, "config", "--global", "filter.upper.clean", "tr a-z A-Z")
    put(root, {".gitattributes": "*.up filter=upper\n", "x.up": "quiet\n"})
    git("commit", message="Loud", paths=["x.up"])
    assert git("read", path="x.up")["text"] == "QUIET\n"


def test_a_commit_takes_what_is_named_and_no_secret(git, root):
    assert "Nothing is staged" in git.error("commit", message="Empty")
    assert "no changes" in git.error("commit", message="Empty", paths=["a.txt"])
    put(root, {"new/n.txt": "n\n", "new/.env": "hush\n", ".env": "hush\n"})
    (root / "a.txt").unlink()
    assert git("commit", message="Third", paths=["."])["id"] == run(root, "rev-parse", "HEAD")
    assert run(root, "show", "--name-status", "--format=").split() == ["D", "a.txt", "A", "new/n.txt"]
    run(put(root, {"staged.txt": "s"}), "add", "staged.txt")
    git("commit", message="Staged")
    assert git("show")["files"] == ["staged.txt"]


def test_branches(git, root):
    made = git("branch", name="work/one")
    assert (made["current"], made["branches"]) == ("work/one", ["main", "work/one"])
    put(root, {"a.txt": "work\n"})
    git("commit", message="Work", paths=["a.txt"])
    put(root, {"a.txt": "unsaved\n"})
    assert "overwritten" in git.error("branch", name="main")
    assert git("branch", name="old", start="main~1", switch=False)["current"] == "work/one"
    assert "out of reach" in git.error("branch", name="old")
    assert (root / "a.txt").read_text() == "unsaved\n"


def test_a_new_repository_and_none(make_hub, root, tmp_path):
    with pytest.raises(CapabilityError, match="not in a git repository"):
        builtin(make_hub, "git", root=tmp_path)
    run(tmp_path, "init", "new")
    git = builtin(make_hub, "git", root=put(tmp_path / "new", {"a": "a"}), write=True)
    assert git("log")["commits"] == []
    assert git("commit", message="Start", paths=["a"])["message"] == "Start"
    assert "git_commit" not in builtin(make_hub, "git", root=root).tools


def test_a_path_that_names_nothing_is_refused(git, root):
    (root / "sub/b é.txt").unlink()
    commit(root, "Remove", {})
    put(root, {"new.txt": "n\n"})
    for tool in ("diff", "log", "show"):
        assert all("no file or folder" in git.error(tool, path=path) for path in ("*.txt", "a.txtt"))
        assert "does not track" in git.error(tool, path="new.txt")
    assert git.result("diff", path="a.txt").text == git.result("diff", path="sub").text == "[No changes.]"


@pytest.mark.parametrize("hook", [".git/hooks/pre-commit", ".git/hooks/commit-msg", ".husky/pre-commit"])
def test_no_commit_goes_past_a_hook(git, root, hook):
    (put(root, {hook: "#!/bin/sh\nexit 1\n", "a.txt": "three\n"}) / hook).chmod(0o755)
    if "husky" in hook:
        run(root, "config", "core.hooksPath", ".husky")
    run(root, "add", "a.txt")
    for more in ({}, {"paths": ["a.txt"]}):
        assert f"{hook.rpartition('/')[2]} hook" in git.error("commit", message="Third", **more)
    assert run(root, "rev-list", "--count", "HEAD") == "2"


def test_a_branch_starts_from_the_remotes(git, root):
    commit(root, "Third", {"a.txt": "three\n"})
    for remote in ("origin", "fork"):
        run(root, "remote", "add", remote, ".")
        run(root, "update-ref", f"refs/remotes/{remote}/both", "HEAD")
    run(root, "update-ref", "refs/remotes/origin/feature", "HEAD~1")
    assert "starts from origin/feature" in git.result("branch", name="feature").text
    assert (root / "a.txt").read_text() == "two\n"
    assert run(root, "rev-parse", "--abbrev-ref", "@{upstream}") == "origin/feature"
    assert "fork/both, origin/both" in git.error("branch", name="both")
    assert "a remote's branch" in git.error("branch", name="origin/both")


def test_a_merge_is_named_and_not_spoilt(git, root):
    run(root, "switch", "-c", "other", "HEAD~1")
    commit(root, "Other", {"c.txt": "sea\n"})
    run(root, "merge", "--no-commit", "main")
    assert git("status")["notes"] == ["A merge is under way."]
    assert "merge is under way" in git.error("commit", message="Part", paths=["a.txt"])
    run(root, "commit", "-m", "Merge")
    assert "first parent" in git.result("show").text


def test_a_file_that_both_sides_added_is_a_conflict(git, root):
    run(root, "checkout", "-b", "side")
    commit(root, "Theirs", {"c.txt": "theirs\n"})
    run(root, "checkout", "main")
    commit(root, "Ours", {"c.txt": "ours\n"})
    with pytest.raises(subprocess.CalledProcessError):
        run(root, "merge", "side")
    assert git("status")["changes"] == [{"path": "c.txt", "staged": "conflicted", "unstaged": "conflicted"}]
