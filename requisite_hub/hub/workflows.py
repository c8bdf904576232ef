"""The workflows of the config."""

import graphlib
from collections.abc import Collection

from requisite_hub.config.loading import Config
from requisite_hub.core.runs import Runnable
from requisite_hub.errors import ConfigError, did_you_mean
from requisite_hub.namespace.local import LocalItems
from requisite_hub.runs.runner import HubRunner
from requisite_hub.upstream.environment import Environment


class Workflows:
    def __init__(self, runner: HubRunner, local: LocalItems, environment: Environment) -> None:
        self._runner = runner
        self._local = local
        self._environment = environment

    def configure(self, config: Config) -> None:
        workflows: dict[str, Runnable] = {}
        for name, settings in config.settings.workflows.items():
            from requisite_hub.workflows.from_config import build

            try:
                workflows[name] = build(name, settings, self._find)
            except ConfigError as error:
                raise config.error(("workflows", name), str(error)) from error
        _refuse_loops(config)
        if not config.settings.modules:  # Otherwise names are still to come, and are checked at the start.
            self._refuse_unknown(config)
        self._runner.register("workflows", workflows)

    def check(self, thing: object) -> None:
        """A workflow that cannot work is refused before it is published."""
        if isinstance(thing, Runnable) and thing.kind == "workflow":
            from requisite_hub.workflows.flow import Flow

            if isinstance(thing, Flow) and any(thing.parts()):
                thing.compile()

    def start(self) -> None:
        self._environment.problems.pop("workflows", None)
        try:
            self._refuse_unknown(self._environment.config)
        except ConfigError as error:
            self._environment.problems["workflows"] = str(error)

    def _find(self, name: str) -> Runnable | None:
        return getattr(self._local.tools.get(name), "runnable", None)

    def _refuse_unknown(self, config: Config) -> None:
        known: Collection[str] = {*self._local.tools, *config.settings.workflows}
        for name, settings in config.settings.workflows.items():
            for where, member in settings.members():
                if member not in known:
                    hint = did_you_mean(member, known) or " For a tool, write a step with call."
                    raise config.error(("workflows", name, *where), f"there is no agent '{member}'.{hint}")


def _refuse_loops(config: Config) -> None:
    """Only a graph can decide not to run one of its steps."""
    workflows = config.settings.workflows
    inner = {name: [member for _, member in one.members()] for name, one in workflows.items() if not one.nodes}
    try:
        graphlib.TopologicalSorter(inner).prepare()
    except graphlib.CycleError as error:
        loop = error.args[1][::-1]
        raise config.error(("workflows", loop[0]), f"it is a step of itself: {' → '.join(loop)}.") from error
