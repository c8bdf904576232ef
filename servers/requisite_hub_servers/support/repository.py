"""Runs git so that nothing in the repository can make it start a program or show what is out of reach."""

import codecs
import os
import re
import shutil
from collections.abc import Iterator
from pathlib import Path

from requisite_hub import ConfigError, Confinement, ToolError
from requisite_hub_servers.support.processes import Exited, bare_environment, run_program

SECONDS = 50
LARGEST = 50 * 2**20
_CLOCK_SLACK = 1.0
"""Seconds by which a file system's times may be behind."""
_SETTINGS = {
    "core.hooksPath": os.devnull,
    "core.fsmonitor": "false",
    "core.quotePath": "false",
    "commit.gpgSign": "false",
    "log.showSignature": "false",
    "log.follow": "false",
    "diff.autoRefreshIndex": "false",
    "submodule.recurse": "false",
    "status.submoduleSummary": "false",
    "gc.auto": "0",
    "maintenance.auto": "false",
    "i18n.logOutputEncoding": "UTF-8",
}
_ENVIRONMENT = {
    "LC_ALL": "C",
    "GIT_LITERAL_PATHSPECS": "1",
    "GIT_OPTIONAL_LOCKS": "0",
    "GIT_TERMINAL_PROMPT": "0",
    # No protocol: a partial clone would otherwise fetch, through whatever command its config names.
    "GIT_ALLOW_PROTOCOL": "",
}
_PASSED_ON = (
    *("HOME", "USERPROFILE", "XDG_CONFIG_HOME", "GIT_CONFIG_GLOBAL", "GIT_CONFIG_NOSYSTEM"),
    *("GIT_AUTHOR_NAME", "GIT_AUTHOR_EMAIL", "GIT_COMMITTER_NAME", "GIT_COMMITTER_EMAIL"),
)
_UNFINISHED = {
    "MERGE_HEAD": "merge",
    "CHERRY_PICK_HEAD": "cherry-pick",
    "REVERT_HEAD": "revert",
    "rebase-merge": "rebase",
    "rebase-apply": "rebase",
}
# A submodule has a config of its own, so git must not look inside one.
NO_SUBMODULES = "--ignore-submodules=dirty"
PATCH = (
    *("--patch", "--no-ext-diff", "--no-textconv", "--no-color", "--find-renames", "--relative"),
    *("--src-prefix=a/", "--dst-prefix=b/", "--submodule=short", NO_SUBMODULES),
)


class Repository:
    """The repository that holds the root. Paths go in and come out from the root."""

    def __init__(self, confinement: Confinement) -> None:
        self.confinement, root = confinement, confinement.root
        program = shutil.which("git")
        if not program:
            raise ConfigError("git is not installed, or not on PATH. Install version 2.31 or later.")
        # Left to search, git would also take ordinary files in the root for a repository, config and all.
        top = next((folder for folder in (root, *root.parents) if _has_repository(folder)), None)
        if top is None:
            raise ConfigError(f"its root {root} is not in a git repository. Correct the root, or run git init there.")
        self.top = top
        self._top_prefix, self._root_prefix = (os.fspath(path).rstrip(os.sep) + os.sep for path in (top, root))
        self._command = [program, "--no-pager", f"--git-dir={top / '.git'}", f"--work-tree={top}"]

    async def run(self, *arguments: str, given: bytes = b"", writing: bool = False, index: str | None = None) -> bytes:
        """For a command that reads the working tree or changes anything, and so may run filters or hooks."""
        return self._output(await self._start(arguments, await self._without_programs(writing), given, index))

    async def query(self, *arguments: str) -> bytes:
        """For a command that reads only what is committed."""
        return self._output(await self._start(arguments))

    async def succeeds(self, *arguments: str) -> bool:
        return (await self._start(arguments)).code == 0

    async def settings(self, pattern: str) -> dict[str, str]:
        """Give the user's and the repository's own settings whose names match, without those that are set here."""
        listed = await self._start(("config", "-z", "--show-scope", "--get-regexp", pattern))
        fields = os.fsdecode(bytes(listed.output)).split("\0")
        entries = [entry for scope, entry in zip(fields[0::2], fields[1::2], strict=False) if scope != "command"]
        return {name: value for name, _, value in (entry.partition("\n") for entry in entries)}

    async def own_path(self, name: str) -> Path:
        """Give the place of one of git's own files, such as MERGE_HEAD."""
        return Path(os.fsdecode(await self.query("rev-parse", "--path-format=absolute", "--git-path", name))[:-1])

    async def under_way(self) -> str | None:
        """Name the merge, or the like, that was begun and is not finished."""
        folder = (await self.own_path("HEAD")).parent
        return next((what for name, what in _UNFINISHED.items() if (folder / name).exists()), None)

    async def changes(self, paths: list[str]) -> list[tuple[str, bytes, str | None]]:
        """For each changed file, give git's two letters, its name for the file, and the path if that is in reach."""
        listed = await self.run("status", "--porcelain", "-z", "--no-renames", "-uall", NO_SUBMODULES, "--", *paths)
        entries = listed.split(b"\0")[:-1]
        names = [entry[3:] for entry in entries]
        return list(zip([entry[:2].decode() for entry in entries], names, self.from_top(names), strict=True))

    async def hooks(self, *events: str) -> list[str]:
        """Tell at which of these events git itself would run a hook."""
        settings = await self.settings(r"^(core\.hookspath|hook\..+\.event)$")
        if chosen := settings.pop("core.hookspath", None):
            folder = self.top / Path(chosen).expanduser()
        else:
            folder = (await self.own_path("config")).with_name("hooks")
        return [event for event in events if event in settings.values() or os.access(folder / event, os.X_OK)]

    async def check_known(self, written: str, *commits: str) -> None:
        """Refuse a path that names nothing, of which git would say only that it has no changes."""
        path = self.path(written)
        if path == "." or await self.query("ls-files", "-z", "--", path):
            return
        born = ["HEAD"] if await self.succeeds("rev-parse", "--verify", "--quiet", "HEAD") else []
        if (born or commits) and await self.query("rev-list", "-1", *born, *commits, "--", path):
            return
        if os.path.lexists(self.confinement.root / path):
            raise ToolError(f"git does not track '{written}', so it has no history and no diff. See the status.")
        raise ToolError(f"There is no file or folder '{written}', now or in the history. A path is never a pattern.")

    async def check_read_in_reach(self, patch: bytes, begun: float) -> None:
        """Refuse a patch with lines that git may have read through a link that was swapped in while it worked.

        A swap changes a folder. Where one has changed lately, the added lines must be in the file as it opens here.
        """
        root = self.confinement.root
        for name, section in self.sections(patch):
            added = re.findall(rb"(?m)^\+(.*?)\r?$", (section or b"").partition(b"\n@@")[2])
            if not added or not any(_changed_since(root / folder, begun) for folder in Path(name).parents):
                continue
            mode = re.search(rb"(?m)^(?:new file mode|index \S+|new mode) (1[26])0000$", section or b"")
            if mode:  # Git shows where a link or a submodule leads, and no content.
                continue
            try:
                with self.confinement.open(name) as file:
                    lines = {line.removesuffix(b"\r") for line in file.read(LARGEST).split(b"\n")}
            except (OSError, ToolError):
                lines = set()
            # In the patch of a conflict, each line has a second sign.
            if all(line in lines or line[1:] in lines for line in added):
                continue
            if not (lines and await self.rewritten([name], ("filter", "working-tree-encoding", "ident"))):
                raise ToolError(f"'{name}' may have changed while git read it. Try again in a few seconds.")

    async def rewritten(self, paths: list[str], attributes: tuple[str, ...]) -> list[str]:
        """Tell which of these files have one of these attributes, by which git would turn them into other text."""
        given = b"\0".join(map(os.fsencode, paths))
        listed = await self._start(("check-attr", "-z", "--stdin", *attributes), given=given)
        fields = os.fsdecode(self._output(listed)).split("\0")
        values = zip(fields[0::3], fields[2::3], strict=False)
        return list(dict.fromkeys(path for path, value in values if value not in ("unspecified", "unset")))

    async def departures(self) -> list[str]:
        """Say how what is shown of the working tree may differ from what git itself shows."""
        notes = []
        if any(key.startswith("filter.") for key in await self._without_programs(False)):
            notes.append("The repository's own filters were not run, so files that use one may seem changed.")
        if (self.top / ".gitmodules").exists():
            notes.append("Uncommitted changes inside submodules are not shown.")
        return notes

    async def commit_id(self, revision: str) -> str:
        """Only a commit will do: `HEAD:.env`, or a blob's id, would name contents with no path to judge."""
        found = None
        if not revision.startswith(("-", "^")):
            found = await self._start(
                ("rev-parse", "--verify", "--quiet", "--end-of-options", f"{revision}^{{commit}}")
            )
        if not found or found.code != 0:
            if found and found.code != 1:
                self._output(found)
            raise ToolError(f"'{revision}' is not a commit. Give a branch, a tag, an id from the log, or HEAD~1.")
        commit = found.output.decode().strip()
        if not await self.succeeds("cat-file", "commit", commit):
            raise ToolError(f"'{revision}' is not a commit. To see a file, give its path separately.")
        return commit

    def path(self, written: str) -> str:
        """History knows a path by its name, and the disk by where it leads. Both must be in reach."""
        real = self.confinement.resolve(written)
        named = Path(os.path.normpath(self.confinement.root / written))
        by_name = self.confinement.allows(named) and not written.startswith("~/")
        return (named if by_name else real).relative_to(self.confinement.root).as_posix()

    def from_top(self, names: list[bytes]) -> list[str | None]:
        """For each name that git gave from the top of the repository, give its path, or None if it is out of reach."""
        decoded = os.fsdecode(b"\0".join([*names, b""])).replace("/", os.sep).split("\0")[:-1]
        paths = [self._top_prefix + name.rstrip(os.sep) for name in decoded]
        start = len(self._root_prefix)
        judged = zip(paths, self.confinement.allows_each(paths), strict=True)
        return [path[start:].replace(os.sep, "/") if allowed else None for path, allowed in judged]

    def sections(self, patch: bytes) -> Iterator[tuple[str, bytes | None]]:
        """Each file's path and its part of a patch, which is None if the file is out of reach."""
        for section in re.split(rb"(?m)^(?=diff --(?:git|cc|combined) )", patch)[1:]:
            names = [os.fsdecode(name) for name in _names_in(section)]
            shown = all(self.confinement.allows(self.confinement.root / name) for name in names)
            yield names[-1], section if shown else None

    async def _without_programs(self, writing: bool) -> dict[str, str]:
        """Turns off hooks, and each filter but those, such as Git LFS, that the user set up for all repositories."""
        listed = await self._start(
            ("config", "-z", "--show-scope", "--show-origin", "--get-regexp", r"^(filter|hook)\..+\.")
        )
        if listed.code != 1:
            self._output(listed)
        fields = os.fsdecode(bytes(listed.output)).split("\0")
        settings: dict[str, str] = {}
        for scope, origin, entry in zip(fields[0::3], fields[1::3], fields[2::3], strict=False):
            name = entry.split("\n")[0].rpartition(".")[0]
            if name.startswith("hook."):  # Newer gits take hooks from the config too.
                settings |= {f"{name}.event": "", f"{name}.enabled": "false"}
                continue
            if scope in ("global", "system") and not self.confinement.allows(
                os.path.realpath(origin.removeprefix("file:"))
            ):
                continue
            settings |= {f"{name}.{key}": "" for key in ("clean", "smudge", "process")}
            # A write must fail, not store in the clear what a filter would have encrypted.
            settings[f"{name}.required"] = str(writing).lower()
        return settings

    async def _start(
        self,
        arguments: tuple[str, ...],
        settings: dict[str, str] | None = None,
        given: bytes = b"",
        index: str | None = None,
    ) -> Exited:
        environment = bare_environment(*_PASSED_ON) | _ENVIRONMENT
        if index:
            environment["GIT_INDEX_FILE"] = index
        for number, (key, value) in enumerate((_SETTINGS | (settings or {})).items()):
            environment |= {f"GIT_CONFIG_KEY_{number}": key, f"GIT_CONFIG_VALUE_{number}": value}
            environment["GIT_CONFIG_COUNT"] = str(number + 1)
        return await run_program(
            [*self._command, *arguments],
            folder=self.confinement.root,
            environment=environment,
            seconds=SECONDS,
            largest=LARGEST,
            given=given,
        )

    def _output(self, finished: Exited) -> bytes:
        if finished.code is None or finished.truncated:
            raise ToolError(f"git took more than {SECONDS} s or gave more than {LARGEST // 2**20} MB. Name a path.")
        if finished.code:
            said = (finished.errors or finished.output)[:2000].decode(errors="replace").strip()
            hint = " Filters from the repository's own config are never run: use git itself." * ("filter" in said)
            raise ToolError(f"git failed: {said}{hint}")
        return bytes(finished.output)


def _has_repository(folder: Path) -> bool:
    return (folder / ".git").is_file() or (folder / ".git/HEAD").exists()


def _changed_since(folder: Path, begun: float) -> bool:
    try:
        return folder.lstat().st_ctime > begun - _CLOCK_SLACK
    except OSError:
        return True


def _names_in(section: bytes) -> list[bytes]:
    """Lines of content start with a sign or a space, so none can pass for a header."""
    header = section.partition(b"\n@@")[0]
    if moved := re.findall(rb"(?m)^(?:rename|copy) (?:from|to) (.*)$", header):
        return [_unquoted(name) for name in moved]
    _, kind, names = header.partition(b"\n")[0].split(b" ", 2)
    # With no rename, `a/PATH b/PATH` is the same path twice.
    return [_unquoted(names[: len(names) // 2])[2:] if kind == b"--git" else _unquoted(names)]


def _unquoted(name: bytes) -> bytes:
    if not name.startswith(b'"'):
        return name
    return codecs.decode(name[1:-1], "unicode_escape").encode("latin-1")
