"""Makes commits that take in nothing out of reach, and go past no check."""

import os
import tempfile
import time
from pathlib import Path

from requisite_hub import ToolError
from requisite_hub_servers.support.repository import PATCH, Repository

_PATHS_GIVEN = ("--pathspec-from-file=-", "--pathspec-file-nul")


async def hook_notes(repository: Repository, checks: tuple[str, ...], others: tuple[str, ...], skip: bool) -> list[str]:
    """Refuse to go past a hook that could say no, unless the config allows it. Name each one that is not run."""
    found = await repository.hooks(*checks, *others)
    if not skip and (check := next((hook for hook in found if hook in checks), None)):
        raise ToolError(
            f"The repository has a {check} hook, which this server never runs, so nothing was changed. "
            "Use git itself, or set skip_hooks: true on the server."
        )
    return [f"The {hook} hook was not run." for hook in found]


async def commit_staged(repository: Repository, message: str) -> None:
    staged = [path for code, _, path in await repository.changes([]) if code[0] not in " ?"]
    if not staged:
        raise ToolError("Nothing is staged. Name the files to commit in `paths`.")
    if None in staged:
        raise ToolError("A file that is out of reach is staged. Name the files to commit in `paths`.")
    await repository.run("commit", "--quiet", "--file=-", given=message.encode(), writing=True)


async def commit_paths(repository: Repository, message: str, paths: list[str]) -> int:
    """Do what `git commit --only` does, with a look at what git read before it is kept. Counts the files left out."""
    if under_way := await repository.under_way():
        raise ToolError(f"A {under_way} is under way, which a commit of some paths would spoil. Use git itself.")
    chosen, left_out = await _choose(repository, paths)
    given = b"\0".join(map(os.fsencode, chosen))
    born = await repository.succeeds("rev-parse", "--verify", "--quiet", "HEAD")
    parent = await repository.commit_id("HEAD") if born else ""
    with tempfile.TemporaryDirectory() as scratch:
        index = str(Path(scratch, "index"))
        await repository.run("read-tree", parent or "--empty", index=index)
        begun = time.time()
        update = ("update-index", "--add", "--remove", "--replace", "-z", "--stdin")
        await repository.run(*update, given=given + b"\0", writing=True, index=index)
        patch = await repository.run("diff", "--cached", *PATCH, index=index)
        if not patch:
            raise ToolError("These paths are as they were in the last commit, so there is nothing to commit.")
        await repository.check_read_in_reach(patch, begun)
        tree = (await repository.run("write-tree", index=index)).decode().strip()
    text = message.strip().encode() + b"\n"
    commit = await repository.run("commit-tree", tree, *(["-p", parent] if born else []), given=text)
    subject = message.strip().partition("\n")[0][:200]
    # It fails if another commit came in meanwhile.
    await repository.run("update-ref", "-m", f"commit: {subject}", "HEAD", commit.decode().strip(), parent)
    try:
        await repository.run("reset", "--quiet", *_PATHS_GIVEN, given=given)
    except ToolError as error:
        raise ToolError(f"The commit was made, but the index is behind it: run git reset. {error}") from error
    return left_out


async def _choose(repository: Repository, paths: list[str]) -> tuple[list[str], int]:
    """List the changed files in reach under these paths, and count the others."""
    wanted = [repository.path(path) for path in paths]
    changes = await repository.changes(wanted)
    # A name that ends in a slash is another repository.
    chosen = [path for _, name, path in changes if path is not None and not name.endswith(b"/")]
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
    return list(dict.fromkeys(chosen)), len(changes) - len(chosen)
