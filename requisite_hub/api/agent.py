from requisite_hub.agents import agent
from requisite_hub.api.default import OnDefaultHub


class Agent(OnDefaultHub, agent.Agent):
    """A model with tools. It runs on the hub that it was added to or took its tools from, or else on a default one."""
