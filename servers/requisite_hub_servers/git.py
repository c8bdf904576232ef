"""One git repository. Read-only unless `write` is set."""

import asyncio
import time
from dataclasses import dataclass, replace
from typing import Annotated

from pydantic import Field

from requisite_hub import BuiltinSetup, Confinement, Permission, Tool, ToolError
from requisite_hub_servers.support.committing import commit_paths, commit_staged, hook_notes
from requisite_hub_servers.support.repository import PATCH, Repository
from requisite_hub_servers.support.text import decode, plain_breaks, printable
from requisite_hub_servers.support.tools import LONGEST_TEXT, offer, with_notice

MOST_CHANGES = 2000
_FORMAT = ("-z", "--no-notes", "--format=%H%x00%an%x00%aI%x00%B")
_COMMIT_CHECKS = ("pre-commit", "prepare-commit-msg", "commit-msg", "reference-transaction")
_FALSE = ("false", "no", "off", "0")
_STATES = {"M": "modified", "A": "added", "D": "deleted", "T": "type changed", "U": "conflicted", "?": "untracked"}


@dataclass
class ChangedFile:
    path: str
    staged: str | None
    unstaged: str | None


@dataclass
class GitStatus:
    branch: str | None
    changes: list[ChangedFile]
    out_of_reach: int
    truncated: bool
    notes: list[str]


@dataclass
class Commit:
    id: str
    author: str
    date: str
    message: str


@dataclass
class NewCommit(Commit):
    notes: list[str]


@dataclass
class GitLog:
    commits: list[Commit]
    truncated: bool
    notes: list[str]


@dataclass
class Diff:
    text: str
    files: list[str]
    out_of_reach: int
    truncated: bool
    notes: list[str]

    def as_text(self) -> str:
        text = self.text or ("[No changes in reach.]" if self.out_of_reach else "[No changes.]")
        text = with_notice(text, "It is cut here. Name a path." if self.truncated else None)
        text = with_notice(text, f"Files out of reach, left out: {self.out_of_reach}." if self.out_of_reach else None)
        return with_notice(text, " ".join(self.notes))


@dataclass
class Shown(Diff):
    commit: Commit

    def as_text(self) -> str:
        commit = self.commit
        return f"commit {commit.id}\n{commit.author}, {commit.date}\n\n{commit.message}\n\n{super().as_text()}"


@dataclass
class Contents:
    text: str
    truncated: bool

    def as_text(self) -> str:
        return with_notice(self.text, f"It is cut at {LONGEST_TEXT} characters." if self.truncated else None)


@dataclass
class Branches:
    current: str | None
    branches: list[str]
    remote_branches: list[str]
    notes: list[str]


def build(setup: BuiltinSetup, *, root: str | None = None, write: bool = False, skip_hooks: bool = False) -> list[Tool]:
    repository = Repository(Confinement.for_server(setup, root))
    return _reading(repository) + (_writing(repository, skip_hooks) if write else [])


def _changed_file(code: str, path: str) -> ChangedFile:
    # Git has no U in the code of a conflict in which both sides added or deleted the file.
    code = {"??": " ?", "AA": "UU", "DD": "UU"}.get(code, code)
    return ChangedFile(printable(path), _STATES.get(code[0]), _STATES.get(code[1]))


def _reading(repository: Repository) -> list[Tool]:
    @offer(Permission.READ_ONLY)
    async def status() -> GitStatus:
        """The current branch, and each file that differs from the last commit."""
        changes, branch, notes, under_way = await asyncio.gather(
            repository.changes(["."]), _branch(repository), repository.departures(), repository.under_way()
        )
        found = [(code, path) for code, _, path in changes if path is not None]
        shown = [_changed_file(code, path) for code, path in found[:MOST_CHANGES]]
        notes += _in_part(repository)
        if under_way:
            notes.append(f"A {under_way} is under way.")
        return GitStatus(branch, shown, len(changes) - len(found), len(found) > MOST_CHANGES, notes)

    @offer(Permission.READ_ONLY)
    async def diff(path: str = ".", staged: bool = False, since: str | None = None, until: str | None = None) -> Diff:
        """Changes to tracked files, as a patch. By default, those that are not staged.

        Args:
            path: Only this file or folder.
            staged: The changes that are staged.
            since: Compare with this commit, branch or tag.
            until: The commit to compare `since` with, in place of the working tree.
        """
        if until and (staged or not since):
            raise ToolError("`until` goes with `since`, and not with `staged`.")
        commits = [await repository.commit_id(revision) for revision in (since, until) if revision]
        begun = time.time()
        patch = await repository.run("diff", *PATCH, *["--cached"] * staged, *commits, "--", repository.path(path))
        if not patch:
            await repository.check_known(path, *commits)
        shown = await _diff(repository, patch)
        if not (staged or until):
            await repository.check_read_in_reach(patch, begun)
            shown.notes += await repository.departures()
        return shown

    @offer(Permission.READ_ONLY)
    async def log(
        revision: str = "HEAD",
        path: str = ".",
        limit: Annotated[int, Field(ge=1, le=1000)] = 20,
        skip: Annotated[int, Field(ge=0, le=10**9)] = 0,
    ) -> GitLog:
        """Commits, newest first, with the first line of each message.

        Args:
            revision: A branch, tag or commit, or a range such as main..feature.
            path: Only commits that change this file or folder.
        """
        if revision == "HEAD" and not await repository.succeeds("rev-parse", "--verify", "--quiet", "HEAD"):
            return GitLog([], False, [])
        ends = [await repository.commit_id(end or "HEAD") for end in revision.split("..", 1)]
        inside = repository.path(path)
        whole = inside == "." and repository.top == repository.confinement.root
        options = (f"--max-count={limit + 1}", f"--skip={skip}", "..".join(ends), "--", *[inside] * (not whole))
        commits = await _commits(repository, *options)
        if not commits:
            await repository.check_known(path, *ends)
        for commit in commits:
            commit.message = commit.message.partition("\n")[0]
        return GitLog(commits[:limit], len(commits) > limit, _in_part(repository))

    @offer(Permission.READ_ONLY)
    async def show(revision: str = "HEAD", path: str = ".") -> Shown:
        """A commit's message and patch. A merge is compared with its first parent.

        Args:
            path: Only the changes to this file or folder.
        """
        commit = await repository.commit_id(revision)
        patch = await repository.query(
            "show", *PATCH, "--diff-merges=first-parent", "--format=", "--no-notes", commit, "--", repository.path(path)
        )
        if not patch:
            await repository.check_known(path, commit)
        shown = await _diff(repository, patch)
        if await repository.succeeds("rev-parse", "--verify", "--quiet", f"{commit}^2"):
            shown.notes.append("This is a merge, compared with its first parent.")
        return Shown(**vars(shown), commit=(await _commits(repository, "-1", commit, "--"))[0])

    @offer(Permission.READ_ONLY)
    async def read(path: str, revision: str = "HEAD", encoding: str | None = None) -> Contents:
        """A text file as it was in a commit.

        Args:
            encoding: Only for a file that is not Unicode, such as cp1252.
        """
        name = f"{await repository.commit_id(revision)}:./{repository.path(path)}"
        if not await repository.succeeds("cat-file", "blob", name):
            raise ToolError(f"There is no file '{path}' in {revision}. The log of that path shows when there was.")
        text = plain_breaks(decode(await repository.query("cat-file", "blob", name), path, encoding))
        return Contents(text[:LONGEST_TEXT], len(text) > LONGEST_TEXT)

    @offer(Permission.READ_ONLY)
    async def branches() -> Branches:
        """The local branches, and those of remotes as they were last fetched."""
        return await _branches(repository)

    return [status, diff, log, show, read, branches]


def _writing(repository: Repository, skip_hooks: bool) -> list[Tool]:
    @offer(Permission.MUTATING)
    async def commit(message: Annotated[str, Field(pattern=r"\S")], paths: list[str] | None = None) -> NewCommit:
        """Make a commit. It is refused where a hook would check it, since no hook is run, and it is not signed.

        Args:
            paths: Files and folders to commit as they are now, new ones included. Without it, what is staged.
        """
        notes = await hook_notes(repository, _COMMIT_CHECKS, ("post-commit",), skip_hooks)
        if (await repository.settings(r"^commit\.gpgsign$")).get("commit.gpgsign", "no").lower() not in _FALSE:
            notes.append("It is not signed, though git is set to sign commits.")
        if not paths:
            await commit_staged(repository, message)
        elif left_out := await commit_paths(repository, message, paths):
            notes.append(f"Changed files that are out of reach or other repositories, and were left out: {left_out}.")
        if not await _branch(repository):
            notes.append("It is on no branch. Make one to keep it.")
        return NewCommit(**vars((await _commits(repository, "-1", "HEAD", "--"))[0]), notes=notes)

    @offer(Permission.MUTATING)
    async def branch(name: str, start: str | None = None, switch: bool = True) -> Branches:
        """Make a branch if there is none of this name, and switch to it. Uncommitted work is never overwritten.

        Args:
            start: Where a new branch starts. By default, a remote's branch of this name, or the current commit.
        """
        reference = f"refs/heads/{name}"
        if (
            name.startswith("-")
            or name in ("HEAD", "@")
            or not await repository.succeeds("check-ref-format", reference)
        ):
            raise ToolError(f"'{name}' cannot name a branch. Use letters, digits, - and /, starting with a letter.")
        exists = await repository.succeeds("show-ref", "--verify", "--quiet", reference)
        if exists and start:
            raise ToolError(f"There is a branch '{name}' already. Leave out `start`, or choose another name.")
        origin = reference if exists else await _start_of(repository, name, start)
        target = await repository.commit_id(origin)
        notes = await hook_notes(repository, ("reference-transaction",), ("post-checkout",) * switch, skip_hooks)
        # Given a remote's branch by name, git makes the new one track it.
        begin = origin if origin.startswith("refs/remotes/") else target
        if switch:
            changed = await repository.query("diff-tree", "-r", "-z", "--name-only", "--no-renames", "HEAD", target)
            if None in repository.from_top(changed.split(b"\0")[:-1]):
                raise ToolError(f"Switching to '{name}' would change a file that is out of reach. Use git itself.")
            where = [name] if exists else [f"--create={name}", begin]
            await repository.run("switch", "--quiet", "--no-guess", "--no-overwrite-ignore", *where, writing=True)
        elif not exists:
            await repository.run("branch", name, begin)
        if not exists:
            notes.append(f"'{name}' is new, and starts from {origin.removeprefix('refs/remotes/')}.")
        return replace(await _branches(repository), notes=notes)

    return [commit, branch]


async def _start_of(repository: Repository, name: str, start: str | None) -> str:
    """A new branch starts from a remote's branch of the same name, as it does in git."""
    remote = (await _branches(repository)).remote_branches
    if name in remote:
        raise ToolError(f"'{name}' is a remote's branch. To work on it, give the name '{name.partition('/')[2]}'.")
    namesakes = [branch for branch in remote if branch.partition("/")[2] == name]
    if start or not namesakes:
        return f"refs/remotes/{start}" if start in remote else start or "HEAD"
    if len(namesakes) > 1:
        raise ToolError(f"Several remotes have this branch. Give one as `start`: {', '.join(namesakes)}.")
    return f"refs/remotes/{namesakes[0]}"


async def _branch(repository: Repository) -> str | None:
    return (await repository.query("branch", "--show-current")).decode(errors="replace").strip() or None


async def _branches(repository: Repository) -> Branches:
    listed = await repository.query("for-each-ref", "--format=%(refname)", "refs/heads", "refs/remotes")
    names = [name.split("/", 2)[1:] for name in listed.decode(errors="replace").splitlines()]
    local = [name for kind, name in names if kind == "heads"]
    remote = [name for kind, name in names if kind == "remotes" and not name.endswith("/HEAD")]
    return Branches(await _branch(repository), local, remote, [])


async def _commits(repository: Repository, *options: str) -> list[Commit]:
    fields = (await repository.query("log", *_FORMAT, *options)).decode(errors="replace").split("\0")
    return [Commit(*map(str.strip, fields[start : start + 4])) for start in range(0, len(fields) - 1, 4)]


def _in_part(repository: Repository) -> list[str]:
    whole = repository.top == repository.confinement.root
    return [] if whole else ["The root is one folder of the repository, and what is outside it is left out."]


async def _diff(repository: Repository, patch: bytes) -> Diff:
    sections = list(repository.sections(patch))
    shown = [(path, section) for path, section in sections if section is not None]
    text = b"".join(section for _, section in shown).decode(errors="replace")
    files = list(dict.fromkeys(printable(path) for path, _ in shown))
    notes = _in_part(repository)
    if files and await repository.settings(r"^diff\.(external|.+\.(command|textconv))$"):
        notes.append("The diff programs that git is set to use were not run.")
    left_out = len(sections) - len(shown)
    return Diff(text[:LONGEST_TEXT], files[:MOST_CHANGES], left_out, len(text) > LONGEST_TEXT, notes)
