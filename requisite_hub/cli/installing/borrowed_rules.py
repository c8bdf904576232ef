"""An allow rule for `db_*` was meant for the server `db`, and would also cover a later one called `db_prod`."""

from collections.abc import Collection, Iterator

from requisite_hub.cli.installing.changes import FileChanges
from requisite_hub.cli.installing.installed import InstalledHub
from requisite_hub.cli.installing.receipts import Receipt
from requisite_hub.cli.installing.rules.carrying import read_rules
from requisite_hub.cli.installing.rules.files import RuleFiles
from requisite_hub.cli.installing.scopes import HostFiles
from requisite_hub.namespace.names import clean


def borrowed_rules(installed: InstalledHub, name: str, others: Collection[str]) -> Iterator[str]:
    """Yields a sentence for each rule that allows all of another server's tools, and by its pattern this one's too."""
    owners = {f"{clean(other)}_*": other for other in others if clean(name).startswith(f"{clean(other)}_")}
    if not owners:
        return
    hub, folders = str(installed.where[-1]), HostFiles(installed.host, installed.project).folders
    for rules in read_rules(installed.host, RuleFiles(FileChanges(), Receipt(), hub), folders):
        for rule in rules.rules:
            if not rule.restricts and (owner := owners.get(rule.tools_of(hub) or "")):
                other = f"{clean(owner)}-{clean(name)[len(clean(owner)) + 1 :]}"
                yield (
                    f"{installed.host.title} would run the tools of '{name}' unasked: {rule.title} in {rules.path} "
                    f"is for '{owner}', and covers them too. Give it another name, such as {other}."
                )
