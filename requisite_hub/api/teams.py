"""Each of these runs on the hub that it was added to or that its agents belong to, or else on a default one."""

from requisite_hub.api.default import OnDefaultHub
from requisite_hub.workflows import forks, teams, worktrees


class Fork(OnDefaultHub, forks.Fork):
    """An agent forked into read-only investigations that share its conversation so far."""


class Team(OnDefaultHub, teams.Team):
    """Agents with mailboxes."""


class Worktree(OnDefaultHub, worktrees.Worktree):
    """An agent in a git worktree of its own."""
