"""One git repository. Read-only unless `write` is set."""

import os
from dataclasses import dataclass
from typing import Annotated

from pydantic import Field

from requisite_hub import BuiltinSetup, Confinement, Permission, Tool, ToolError
from requisite_hub_servers.support.repository import NO_SUBMODULES, PATCH, Repository
from requisite_hub_servers.support.text import decode, plain_breaks, printable
from requisite_hub_servers.support.tools import LONGEST_TEXT, offer, with_notice

MOST_CHANGES = 2000
_FORMAT = ("-z", "--no-notes", "--format=%H%x00%an%x00%aI%x00%B")
_STATES = {"M": "modified", "A": "added", "D": "deleted", "T": "type changed", "U": "conflicted", "?": "untracked"}


@dataclass
class Change:
    path: str
    staged: str | None
    unstaged: str | None


@dataclass
class Status:
    branch: str | None
    changes: list[Change]
    out_of_reach: int
    truncated: bool


@dataclass
class Commit:
    id: str
    author: str
    date: str
    message: str


@dataclass
class Log:
    commits: list[Commit]
    truncated: bool


@dataclass
class Diff:
    text: str
    files: list[str]
    out_of_reach: int
    truncated: bool

    def as_text(self) -> str:
        text = with_notice(self.text or "[No changes.]", "It is cut here. Name a path." if self.truncated else None)
        return with_notice(text, f"Files out of reach, left out: {self.out_of_reach}." if self.out_of_reach else None)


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


def build(setup: BuiltinSetup, *, root: str | None = None, write: bool = False) -> list[Tool]:
    repository = Repository(Confinement.for_server(setup, root))
    return _reading(repository) + (_writing(repository) if write else [])


def _reading(repository: Repository) -> list[Tool]:
    @offer(Permission.READ_ONLY)
    async def status() -> Status:
        """The current branch, and each file that differs from the last commit."""
        changes = await _changes(repository, ["."])
        found = [(code, path) for code, _, path in changes if path is not None]
        shown = [
            Change(printable(path), None if code == "??" else _STATES.get(code[0]), _STATES.get(code[1]))
            for code, path in found[:MOST_CHANGES]
        ]
        return Status(await _branch(repository), shown, len(changes) - len(found), len(found) > MOST_CHANGES)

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
        patch = await repository.run("diff", *PATCH, *["--cached"] * staged, *commits, "--", repository.path(path))
        return _diff(repository, patch)

    @offer(Permission.READ_ONLY)
    async def log(
        revision: str = "HEAD",
        path: str = ".",
        limit: Annotated[int, Field(ge=1, le=1000)] = 20,
        skip: Annotated[int, Field(ge=0, le=10**9)] = 0,
    ) -> Log:
        """Commits, newest first, with the first line of each message.

        Args:
            revision: A branch, tag or commit, or a range such as main..feature.
            path: Only commits that change this file or folder.
        """
        if revision == "HEAD" and not await repository.succeeds("rev-parse", "--verify", "--quiet", "HEAD"):
            return Log([], False)
        ends = [await repository.commit_id(end or "HEAD") for end in revision.split("..", 1)]
        inside = repository.path(path)
        whole = inside == "." and repository.top == repository.confinement.root
        options = (f"--max-count={limit + 1}", f"--skip={skip}", "..".join(ends), "--", *[inside] * (not whole))
        commits = await _commits(repository, *options)
        for commit in commits:
            commit.message = commit.message.partition("\n")[0]
        return Log(commits[:limit], len(commits) > limit)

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
        return Shown(**vars(_diff(repository, patch)), commit=(await _commits(repository, "-1", commit, "--"))[0])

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
        """The local branches."""
        return await _branches(repository)

    return [status, diff, log, show, read, branches]


def _writing(repository: Repository) -> list[Tool]:
    @offer(Permission.MUTATING)
    async def commit(message: Annotated[str, Field(pattern=r"\S")], paths: list[str] | None = None) -> Commit:
        """Make a commit. Hooks do not run, and it is not signed.

        Args:
            paths: Files and folders to commit as they are now, new ones included. Without it, what is staged.
        """
        if paths:
            options, given = ["--only"], await _prepare(repository, paths)
            options += ["--pathspec-from-file=-", "--pathspec-file-nul"]
        else:
            staged = [path for code, _, path in await _changes(repository, []) if code[0] not in " ?"]
            if not staged:
                raise ToolError("Nothing is staged. Name the files to commit in `paths`.")
            if None in staged:
                raise ToolError("A file that is out of reach is staged. Name the files to commit in `paths`.")
            options, given = [], b""
        await repository.run("commit", "--quiet", f"--message={message}", *options, given=given, writing=True)
        return (await _commits(repository, "-1", "HEAD", "--"))[0]

    @offer(Permission.MUTATING)
    async def branch(name: str, start: str | None = None, switch: bool = True) -> Branches:
        """Make a branch if there is none of this name, and switch to it. Uncommitted work is never overwritten.

        Args:
            start: Where a new branch starts. By default, the current commit.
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
        target = await repository.commit_id(reference if exists else start or "HEAD")
        if switch:
            changed = await repository.query("diff-tree", "-r", "-z", "--name-only", "--no-renames", "HEAD", target)
            if None in map(repository.from_top, changed.split(b"\0")[:-1]):
                raise ToolError(f"Switching to '{name}' would change a file that is out of reach. Use git itself.")
            where = [name] if exists else [f"--create={name}", target]
            await repository.run("switch", "--quiet", "--no-guess", "--no-overwrite-ignore", *where, writing=True)
        elif not exists:
            await repository.run("branch", name, target)
        return await _branches(repository)

    return [commit, branch]


async def _prepare(repository: Repository, paths: list[str]) -> bytes:
    """Lists the changed files in reach under these paths, and tells git of the new ones."""
    wanted = [repository.path(path) for path in paths]
    changes = await _changes(repository, wanted)
    # A name that ends in a slash is another repository.
    chosen = {path: code for code, name, path in changes if path is not None and not name.endswith(b"/")}
    for path in wanted:
        if not any(path in (".", name) or name.startswith(f"{path}/") for name in chosen):
            raise ToolError(f"'{path}' has no changes to commit, or git ignores it. See the status.")
    # To git a name stands for all beneath it too, which matters when a file and a folder change places.
    root = repository.confinement.root
    above_hidden = {
        up for _, name, path in changes if path is None for up in (repository.top / os.fsdecode(name)).parents
    }
    if clash := next((path for path in chosen if root / path in above_hidden), None):
        raise ToolError(f"Committing '{clash}' would take in a file that is out of reach. Use git itself.")
    if new := b"\0".join(os.fsencode(path) for path, code in chosen.items() if code == "??"):
        await repository.run(
            "add", "--intent-to-add", "--pathspec-from-file=-", "--pathspec-file-nul", given=new, writing=True
        )
    return b"\0".join(map(os.fsencode, chosen))


async def _changes(repository: Repository, paths: list[str]) -> list[tuple[str, bytes, str | None]]:
    """Git's two letters, its name for the file, and the path if that is in reach."""
    listed = await repository.run("status", "--porcelain", "-z", "--no-renames", "-uall", NO_SUBMODULES, "--", *paths)
    return [(entry[:2].decode(), entry[3:], repository.from_top(entry[3:])) for entry in listed.split(b"\0")[:-1]]


async def _branch(repository: Repository) -> str | None:
    return (await repository.query("branch", "--show-current")).decode(errors="replace").strip() or None


async def _branches(repository: Repository) -> Branches:
    names = await repository.query("for-each-ref", "--format=%(refname:lstrip=2)", "refs/heads")
    return Branches(await _branch(repository), names.decode(errors="replace").splitlines())


async def _commits(repository: Repository, *options: str) -> list[Commit]:
    fields = (await repository.query("log", *_FORMAT, *options)).decode(errors="replace").split("\0")
    return [Commit(*map(str.strip, fields[start : start + 4])) for start in range(0, len(fields) - 1, 4)]


def _diff(repository: Repository, patch: bytes) -> Diff:
    sections = list(repository.sections(patch))
    shown = [(path, section) for path, section in sections if section is not None]
    text = b"".join(section for _, section in shown).decode(errors="replace")
    files = list(dict.fromkeys(printable(path) for path, _ in shown))
    return Diff(text[:LONGEST_TEXT], files[:MOST_CHANGES], len(sections) - len(shown), len(text) > LONGEST_TEXT)
