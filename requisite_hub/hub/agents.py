"""The agents of the config, and the hooks that every call passes."""

from requisite_hub.agents.shared import Shared
from requisite_hub.config.access import no_profile
from requisite_hub.config.loading import Config
from requisite_hub.core.runs import Runnable
from requisite_hub.runs.runner import HubRunner


class Agents:
    def __init__(self, runner: HubRunner, shared: Shared) -> None:
        self._runner = runner
        self._hooks = shared.hooks

    def configure(self, config: Config) -> None:
        agents: dict[str, Runnable] = {}
        for name, settings in config.settings.agents.items():
            from requisite_hub.agents.agent import Agent

            if settings.policy is not None and settings.policy not in config.settings.profiles:
                raise config.error(("agents", name, "policy"), no_profile(settings.policy, config.settings.profiles))
            options = settings.model_dump()
            if settings.model and len(settings.model) == 1:
                options["model"] = settings.model[0]
            agents[name] = Agent(name, **options)
        self._runner.register("agents", agents)

    def adopt(self, thing: object) -> bool:
        from requisite_hub.agents.hooks import Hooks
        from requisite_hub.tools.runnables import RunnableAsTool

        if isinstance(thing, RunnableAsTool):
            thing.settle(self._runner)
        if isinstance(thing, Hooks) and thing not in self._hooks:
            self._hooks.append(thing)
        return isinstance(thing, Hooks)
