"""An agent isolated in a git worktree of its own. What it changes ends up on a branch, and nowhere else."""

import asyncio
import contextlib
import copy
import functools
import os
import re
import secrets
import shutil
import subprocess
import threading
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any, Unpack

from requisite_hub._runtime import plugins, portal
from requisite_hub._runtime.codec import Json
from requisite_hub.agents.agent import Agent
from requisite_hub.agents.shared import shared_of
from requisite_hub.config.loading import Config
from requisite_hub.config.own_files import own_files
from requisite_hub.core.context import Scope
from requisite_hub.core.runs import Runnable, Runner, ToolHandle
from requisite_hub.core.tools import Permission, Tool
from requisite_hub.errors import CapabilityError, ConfigError, describe
from requisite_hub.tools.builtins import BuiltinSetup
from requisite_hub.workflows.code import WRITES
from requisite_hub.workflows.errors import WorkflowError
from requisite_hub.workflows.flow import Flow, FlowOptions
from requisite_hub.workflows.layout import END, START, Layout
from requisite_hub.workflows.nodes import Node
from requisite_hub.workflows.steps import Branch

_ROOTED = ("filesystem", "git", "shell")
_OFF = ("core.fsmonitor", "core.ignoreStat", "core.safecrlf", "commit.gpgSign")
_SETTINGS = ("-c", f"core.hooksPath={os.devnull}", *(part for key in _OFF for part in ("-c", f"{key}=false")))
_MOST_NAMED = 20
_listing = threading.Lock()
"""Git's commands on worktrees read each other's half-written entries."""


class Worktree(Flow):
    """Runs the agent with `filesystem` and `git`, and `shell` if it requires that, rooted in a new worktree."""

    def __init__(
        self,
        agent: Agent,
        repository: str | Path = ".",
        *,
        base: str = "HEAD",
        sandbox: bool = True,
        name: str = "",
        output: Any = None,
        **options: Unpack[FlowOptions],
    ) -> None:
        if not isinstance(agent, Agent):
            raise ConfigError(f"A Worktree takes an agent, and {agent!r} is none.")
        super().__init__(name or f"{agent.name}_worktree", output=output, **options)
        self._node = _Isolated(agent, Path(repository).expanduser().resolve(), base, sandbox)
        self.binding = agent.binding

    def parts(self) -> Iterable[Node]:
        return [self._node]

    def lay_out(self) -> Layout:
        name = self._node.agent.name
        return Layout(self.name, nodes={name: self._node}, edges={START: [name], name: [END]})


class _Isolated(Node):
    def __init__(self, agent: Agent, repository: Path, base: str, sandbox: bool) -> None:
        given = agent.toolbox
        borrowed = [name for item in given.given if isinstance(item, ToolHandle) for name in item.capabilities]
        if shared := [name for name in borrowed if _is_rooted(name)] + ["*"] * ("*" in given.requires):
            raise ConfigError(f"'{shared[0]}' would reach outside the worktree. Name what the agent needs in requires.")
        self.agent = agent.clone(requires=[name for name in given.requires if not _is_rooted(name)])
        self._servers = (
            _ROOTED if any(name.startswith("shell") and _is_rooted(name) for name in given.requires) else _ROOTED[:2]
        )
        self._repository = repository
        self._base = base
        self._sandbox = sandbox

    def scopes(self, runner: Runner) -> list[Scope]:
        return [Scope(own=(WRITES,), members=(self.agent.scope(runner),))]

    def runnables(self) -> list[Runnable]:
        return [self.agent]

    def describe(self) -> Json:
        return {"agent": self.agent.describe_definition(), "servers": list(self._servers), "base": self._base}

    async def act(self, state: Json, branch: Branch) -> Json:
        run, prompt = branch.run, state.get("prompt", "")
        if run.context.profile.read_only:
            raise CapabilityError(f"'{run.name}' makes a branch, and this run only reads.")
        config = shared_of(run.runner).config

        async def step(name: str, work: Callable[[], Json]) -> Json:
            return await run.step("function", name, lambda: portal.in_thread(work), repeatable=True)

        tree = _Tree(config.state / "worktrees", **await step("name the branch", self._choose))
        keep = functools.partial(tree.keep, prompt)
        try:
            await step("add the worktree", tree.add)
            tools = [*self.agent.toolbox.given, *await portal.in_thread(self._tools, tree, config)]
            result = await branch.nested(self.agent.clone(tools=tools), prompt, self.agent.name)
        except asyncio.CancelledError:
            if not run.steps.resting:
                with contextlib.suppress(WorkflowError):
                    await portal.in_thread(keep)
            raise
        except Exception as error:
            if where := _where(await step("commit", keep), "Its changes so far"):
                raise WorkflowError(f"{describe(error)} {where}") from error
            raise
        kept = await step("commit", keep)
        note = _where(kept, "Its changes") or "It changed no files."
        return {"answer": f"{result.content}\n\n{note}", **kept}

    def _choose(self) -> Json:
        top = _git(self._repository, "rev-parse", "--show-toplevel")
        base = _git(self._repository, "rev-parse", "--verify", "--end-of-options", f"{self._base}^{{commit}}")
        return {
            "top": top,
            "base": base,
            "id": re.sub(r"[^A-Za-z0-9]", "_", self.agent.name) + f"-{secrets.token_hex(4)}",
        }

    def _tools(self, tree: "_Tree", config: Config) -> list[Tool]:
        if not tree.path.is_dir():  # A replay, after the commit. No call will be made, but they must be listed.
            tree.path.mkdir(parents=True)
            (tree.path / ".git").touch()
            try:
                return self._tools(tree, config)
            finally:
                (tree.path / ".git").unlink()
                tree.path.rmdir()
        inside = [path.resolve() for path in own_files(config) if path.resolve().is_relative_to(tree.top)]
        copies = [tree.path / path.relative_to(tree.top) for path in inside]
        # The hub's stores are not in use here, so no sandbox need leave empty ones on the branch.
        protected = tuple(path for path in copies if path.exists() or path.suffix in (".py", ".yaml", ".yml", ".json"))
        tools = []
        for server in self._servers:
            setup = BuiltinSetup(server, tree.path, config.state, protected, True, config.variables)
            options = {"sandbox": self._sandbox} if server == "shell" else {"write": server != "git"}
            for built in plugins.registered("servers")[server].load()(setup, root=".", **options):
                tool = copy.copy(built)
                name = built.name if built.name.startswith(server) else f"{server}_{built.name}"
                tool.definition = {**built.definition, "name": name}
                if server == "filesystem" and Permission.of(built.definition) is Permission.DANGEROUS:
                    # Whatever it overwrites here is a copy, so no write needs approval.
                    tool.definition["annotations"] = Permission.MUTATING.annotations
                tools.append(tool)
        return tools


class _Tree:
    """Each method may be repeated after a crash."""

    def __init__(self, folder: Path, top: str, base: str, id: str) -> None:
        self.top = Path(top)
        self.path = folder / id
        self._base = base
        self._branch = f"requisite-hub/{id}"
        self._sorting = folder / f"{id}-sorting"
        self._kept = folder / f"{id}-kept"

    def add(self) -> Json:
        self.path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        with _listing:
            if self.path.exists():
                _git(self.top, "worktree", "remove", "--force", "--force", str(self.path))
            _git(self.top, "worktree", "add", "-B", self._branch, str(self.path), self._base)
        return {}

    def keep(self, prompt: str) -> Json:
        """Commit what changed, set aside what git does not take, and remove the worktree.

        If the commit fails, the worktree stays.
        """
        with _listing:
            if self.path.exists():
                self._commit(prompt)
                # Moved away first, so that a repeat never commits the deletions below.
                self.path.rename(self._sorting)
            if self._sorting.exists():
                with contextlib.suppress(WorkflowError):  # It was done before a crash.
                    _git(self.top, "worktree", "remove", "--force", str(self.path))
                self._set_aside()
            tip = _git(self.top, "for-each-ref", "--format=%(objectname)", f"refs/heads/{self._branch}")
            if tip == self._base:
                _git(self.top, "branch", "-D", self._branch)
        left = [path for path in self._kept.rglob("*") if path.is_symlink() or not path.is_dir()]
        ignored = sorted(path.relative_to(self._kept).as_posix() for path in left)
        aside = {"ignored": ignored, "ignored_in": str(self._kept) if ignored else None}
        if tip in ("", self._base):
            return {"branch": None, "files": [], **aside}
        files = _git(self.top, "diff", "--name-only", "--no-renames", "-z", self._base, tip).split("\0")
        return {"branch": self._branch, "files": [name for name in files if name], **aside}

    def _set_aside(self) -> None:
        """Delete what is on the branch. What remains is ignored, or inside another repository."""
        committed = _git(self.top, "ls-tree", "-r", "-z", "--name-only", f"refs/heads/{self._branch}").split("\0")
        safe = {".git", *committed}
        anything_left = False
        for folder, folders, files in os.walk(self._sorting, topdown=False):
            for path in (Path(folder, name) for name in (*folders, *files)):
                if path.is_dir() and not path.is_symlink():
                    continue
                if path.relative_to(self._sorting).as_posix() in safe:
                    path.unlink()
                else:
                    anything_left = True
            if folder != str(self._sorting) and ".git" not in Path(folder).relative_to(self._sorting).parts:
                with contextlib.suppress(OSError):  # It is not empty.
                    Path(folder).rmdir()
        if anything_left:
            self._sorting.rename(self._kept)
        else:
            shutil.rmtree(self._sorting)

    def _commit(self, prompt: str) -> None:
        # The worktree's own `.git` file is within the agent's reach if its shell has no sandbox.
        common = Path(_git(self.top, "rev-parse", "--path-format=absolute", "--git-common-dir"))
        own = common / "worktrees" / self.path.name
        here = f"--git-dir={own}", f"--work-tree={self.path}", "-c", "core.sparseCheckout=false"
        # So is its HEAD, and a commit on no branch would be lost with the worktree.
        _git(self.path, *here, "symbolic-ref", "HEAD", f"refs/heads/{self._branch}")
        # Git overlooks changes to what a sparse checkout left out, and to what it was told to assume unchanged.
        for entry in _git(self.path, *here, "ls-files", "-v", "-z").split("\0"):
            if entry.startswith(("S", "s", "h")) and os.path.lexists(self.path / entry[2:]):
                for flag in ("--no-skip-worktree", "--no-assume-unchanged"):
                    _git(self.path, *here, "update-index", flag, "--", entry[2:])
        # Of a repository made inside, git would take only a commit's id, or fail if it has none. It is set aside.
        new = _git(self.path, *here, "ls-files", "--others", "--exclude-standard", "-z").split("\0")
        _git(self.path, *here, "add", "--all", "--", ".", *(f":(exclude,literal){n}" for n in new if n.endswith("/")))
        if _git(self.path, *here, "diff", "--cached", "--name-only"):
            subject = " ".join(prompt.replace("\0", "").split())[:72] or "Work in a worktree"
            author = "-c", "user.name=requisite-hub", "-c", "user.email=requisite-hub@localhost"
            _git(self.path, *here, *author, "commit", f"--message={subject}")


def _where(kept: Json, changes: str) -> str:
    """Say where the agent's work is. It is empty if there is none."""
    sentences = [f"{changes} are on the branch {kept['branch']}."] if kept["branch"] else []
    if ignored := kept.get("ignored"):
        # What lies nearest the top comes first, since the depths of a folder are mostly packages and caches.
        named = ", ".join(sorted(ignored, key=lambda name: name.count("/"))[:_MOST_NAMED])
        if len(ignored) > _MOST_NAMED:
            named += f" and {len(ignored) - _MOST_NAMED} more"
        sentences.append(f"What it wrote that git does not take is kept in {kept['ignored_in']}: {named}.")
    return " ".join(sentences)


def _is_rooted(name: str) -> bool:
    return re.split(r"[_.*]", name)[0] in _ROOTED or name == "*"


def _git(folder: Path, *arguments: str) -> str:
    # Inside a git hook, these would point every command at the hook's repository.
    outer = ("GIT_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE", "GIT_COMMON_DIR")
    environment = {key: value for key, value in os.environ.items() if key not in outer}
    command = ["git", "-C", str(folder), *_SETTINGS, *arguments]
    try:
        done = subprocess.run(command, capture_output=True, stdin=subprocess.DEVNULL, env=environment)
    except OSError as error:
        raise WorkflowError("A worktree needs git. Install version 2.31 or later.") from error
    if done.returncode:
        raise WorkflowError(f"git failed in {folder}: {done.stderr.decode(errors='replace').strip()}")
    return os.fsdecode(done.stdout).removesuffix("\n")
