"""The agents of the config."""

from requisite_hub.config.loading import Config
from requisite_hub.core.runs import Runnable
from requisite_hub.hub.part import Part


class Agents(Part):
    def configure(self, config: Config) -> None:
        agents: dict[str, Runnable] = {}
        for name, settings in config.settings.agents.items():
            from requisite_hub.agents.agent import Agent

            agents[name] = Agent(name, **dict(settings))
        self.engine.runner.register("agents", agents)
