"""What is out of reach stays so, under any name and whatever moves meanwhile."""

import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest

from requisite_hub import Confinement, ToolError
from requisite_hub_servers.support import replacing
from requisite_hub_servers.support.repository import Repository
from tests.support.builtins import builtin, put

WITHHELD = """
    deploy_accessKeys.csv rootkey.csv api/local.settings.json
    terraform.tfstate.backup terraform.tfstate.1700000000.backup .claude.json.backup .env~ .env-prod .env_local #.env#
    ..env.swp server.key.bak server.key.2 server.key.gz .netrc.old .npmrc-backup .ssh_old/config .git.bak/config
    own.json.bak own.json~ own.old.json own-2024-01-31.json .own.json.swp logs/audit.log.1 hub.yaml.orig
    .config/gh/hosts.yml .config/gcloud/application_default_credentials.json .cargo/credentials.toml .gem/credentials
    .vault-token .streamlit/secrets.toml credentials.json secrets.yaml secrets/db_password .m2/settings.xml
    .cache/huggingface/token prod.tfvars .ipynb_checkpoints/secrets-checkpoint.yaml secrets-prod.json
    secrets/prod/db.yaml secrets.bak/db_password .m2_old/settings.xml pgpass.conf .Renviron .yarnrc.yml
    .bundle/config wp-config.php shop/auth.json shop/auth.json.bak playwright/.auth/user.json
"""
ORDINARY = """
    .env.example own.json.example config.env.js core/secrets.py credentials/load.go docs/secrets.md .gitignore
    .git-blame-ignore-revs .github/ci.yml .docker-compose.yml keys.json notes.txt.bak gh/hosts.yml owner.json
    secrets-of-success.txt model-checkpoint.json shop/composer.json shop/lang/en/auth.json
"""


def test_copies_and_credential_stores_are_withheld(tmp_path):
    withheld = [*WITHHELD.split(), "own copy.json", "own (1).json", "Copy of own.json", "own - Copy (2).json"]
    root = put(tmp_path / "root", dict.fromkeys([*withheld, *ORDINARY.split(), "own.json"], "x"))
    confinement = Confinement(root, [root / "own.json", root / "logs/audit.log"])
    assert sorted(path.relative_to(root).as_posix() for path in confinement.walk(root)) == sorted(ORDINARY.split())
    os.link(root / "own.json", root / "hard.txt")
    for name in (*withheld, "hard.txt"):
        with pytest.raises(ToolError, match="out of reach"):
            confinement.open(name)


@pytest.mark.parametrize(
    ("server", "tool", "arguments"),
    [
        ("filesystem", "read", {"path": "in/a.csv"}),
        ("filesystem", "list", {"path": "in"}),
        ("filesystem", "glob", {"path": "in", "pattern": "*"}),
        ("filesystem", "grep", {"path": "in", "pattern": "."}),
        ("filesystem", "write", {"path": "in/made/new.txt", "text": "x"}),
        ("filesystem", "edit", {"path": "in/a.csv", "old": "name", "new": "x"}),
        ("data", "describe", {"path": "in/a.csv"}),
    ],
)
@pytest.mark.parametrize("target", ["../outside", ".ssh"])
def test_a_link_swapped_in_after_the_check_leads_nowhere(
    make_hub, tmp_path, monkeypatch, server, tool, arguments, target
):
    root = put(tmp_path / "root", {"in/a.csv": "name\nplain\n"})
    secret = put(root / target, {"a.csv": "name\nhush\n", "hush.txt": ""})
    resolve = Confinement.resolve

    def resolve_and_swap(self, written):
        path = resolve(self, written)
        if not (root / "in").is_symlink():
            (root / "in").rename(root / "away")
            (root / "in").symlink_to(target)
        return path

    tools = builtin(make_hub, server, root=root, **({"write": True} if server == "filesystem" else {}))
    monkeypatch.setattr(Confinement, "resolve", resolve_and_swap)
    assert "hush" not in tools.result(tool, **arguments).text and (root / "in").is_symlink()
    assert {file.name: file.read_text() for file in secret.iterdir()} == {"a.csv": "name\nhush\n", "hush.txt": ""}


@pytest.mark.parametrize("tool", ["diff", "commit"])
def test_git_shows_and_keeps_only_lines_that_the_file_has(make_hub, tmp_path, monkeypatch, tool):
    root = put(tmp_path / "root", {"a.txt": "one\n"})
    for command in ("init -q", "add .", "-c user.name=A -c user.email=a@example.com commit -qm First"):
        subprocess.run(["git", *command.split()], cwd=root, check=True)
    run = Repository.run

    async def run_on_other_content(self, *arguments, **options):
        """To git, a link that comes and goes between its look at a file and its reading is just other content."""
        put(root, {"a.txt": "hush\n"})
        try:
            return await run(self, *arguments, **options)
        finally:
            (put(root, {"swap": "two\n"}) / "swap").replace(root / "a.txt")

    git = builtin(make_hub, "git", root=root, write=True)
    monkeypatch.setattr(Repository, "run", run_on_other_content)
    assert "may have changed" in git.error(tool, **({"message": "M", "paths": ["."]} if tool == "commit" else {}))
    assert "hush" not in git.result("show").text


def test_two_hubs_that_edit_one_file_lose_nothing(make_hub, tmp_path):
    root = put(tmp_path / "root", {"n.txt": "".join(f"<{number}>" for number in range(60))})
    alone = {
        "command": sys.executable,
        "args": ["-m", "requisite_hub_servers", "filesystem", f"root={root}", "write=1"],
    }
    here = {"builtin": "filesystem", "root": str(root), "write": True}
    tools = make_hub(mcpServers={"a": alone, "b": here}).requires("a", "b")

    def edit(number):
        tools.call(f"{'ab'[number % 2]}_edit", path="n.txt", old=f"<{number}>", new="x").raise_for_error()

    with ThreadPoolExecutor(4) as threads:
        list(threads.map(edit, range(60)))
    assert (root / "n.txt").read_text() == "x" * 60


def test_an_editors_save_in_the_middle_of_an_edit_is_kept(tmp_path):
    def edit(_data):
        put(tmp_path, {"a.txt": "saved by hand"})
        return b"edited"

    with pytest.raises(ToolError, match="Another program changed"):
        replacing.replace_file(Confinement(put(tmp_path, {"a.txt": "old"})), "a.txt", edit)
    assert (tmp_path / "a.txt").read_text() == "saved by hand" and not list(tmp_path.glob(".*.tmp"))


def test_the_copies_that_sync_and_merge_tools_make_are_withheld(tmp_path):
    confinement = Confinement(tmp_path, [tmp_path / "own.json"])
    marks = ".sync-conflict-20240101-101010-ABC _BACKUP_12 _LOCAL_345 -DESKTOP-A1B2C3D 2 _1 .v2 -new -kopi -副本"
    for name in (*(f"own{mark}.json" for mark in marks.split()), "env.bak", "Login Data", "a.p12~", "key4.db"):
        assert not confinement.allows(tmp_path / name), name
    for name in ("id_rsa.pub", "secrets.example.yaml", "own-notes.json", "env.py", "env", "docker-2024", "data2.csv"):
        assert confinement.allows(tmp_path / name), name
