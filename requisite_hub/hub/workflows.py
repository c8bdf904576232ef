"""The workflows of the config."""

from requisite_hub.config.loading import Config
from requisite_hub.core.errors import did_you_mean
from requisite_hub.core.runs import Runnable
from requisite_hub.hub.part import Part


class Workflows(Part):
    def configure(self, config: Config) -> None:
        workflows: dict[str, Runnable] = {}
        agents = self.engine.runner.runnables("agent")
        for name, settings in config.settings.workflows.items():
            from requisite_hub.workflows.workflow import Workflow

            workflows[name] = workflow = Workflow(name, description=settings.description)
            for index, member in enumerate(settings.agents):
                if member not in agents:
                    message = f"there is no agent '{member}'.{did_you_mean(member, agents)}"
                    raise config.error(("workflows", name, "agents", index), message)
                workflow.add(agents[member])
        self.engine.runner.register("workflows", workflows)
