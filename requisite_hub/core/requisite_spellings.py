"""Answers ordinary mistakes with their fix. Where one is how another library says it, the message has our spelling."""

from collections.abc import Collection, Iterable

from requisite_hub.errors import ConfigError, did_you_mean

_ADVICE = {
    "system_prompt": "Write instructions=.",
    "system": "Write instructions=.",
    "skills": "Give skills in tools=, beside functions.",
    "response_model": "Write output=.",
    "cost_limiter": "Write budget_usd=, which bounds each run. A profile's quota bounds what a caller spends.",
    "conversation_policy": "Write history=, as in history={'last': 20}.",
    "session_id": "Give it to each run, as in agent.run(prompt, session_id=...).",
    "api_key": "Make the model with AI(model, api_key=...), and give its .model as model=.",
    "base_url": "Make the model with AI(model, base_url=...), and give its .model as model=.",
    "requests_per_minute": "Write per_minute=.",
    "max_wait_seconds": "Write max_wait=.",
    "embedding_provider": "Write embedder=.",
    "vector_store": "Write store=.",
    "settings": "Settings come from the environment, or from the config of the hub that it is added to.",
    "registry": "Add it to a hub, with hub.add.",
    "capability_registry": "Add it to a hub, with hub.add. hub.provides registers a capability's source.",
    "max_rounds": "Give it to the strategy, as in workflow.reflection(max_rounds=3).",
    "strategy": "Call the strategy's method, as in Workflow(name).parallel().",
    "orchestrator": "Call use_langgraph() or use_engine(name).",
    "map_items": "Add a step Map(agent, over='{items}'), and give the items as the run's input.",
    # As pydantic-ai has them:
    **dict.fromkeys(("deps", "deps_type"), "Give your objects as Hub(deps=), and a user's facts as attributes."),
    **dict.fromkeys(("output_type", "result_type"), "Write output=."),
    "message_history": "Write messages=, or continue a conversation with session_id=.",
    "model_settings": "Give the agent temperature=, max_tokens=, effort= or extra=.",
    "usage_limits": "Write budget_usd=, or give the agent max_iterations=.",
    "toolsets": "Give functions in tools=, and the names of servers in requires=.",
    "retries": "Give it to a tool, as in @tool(retries=3), or to a workflow's step.",
}
_METHODS = {
    "add_tool": "Make a copy that has it: agent.clone(tools=[...]).",
    "use_tool": "Make a copy that has it: agent.clone(tools=[...]).",
    "add_skill": "Make a copy that has it: agent.clone(tools=[...]).",
    **dict.fromkeys(("tool", "tool_plain"), "Give the function to the agent, as in Agent(name, tools=[...])."),
    "run_sync": "Use run. Its async form is arun.",
    "run_stream": "Use stream or events. Their async forms are astream and aevents.",
    "to_ag_ui": "Return `await agent.agui(request)` from an endpoint.",
    "map_reduce": "Add a Map step, and after it the step that combines the answers.",
    "critic": "Use reflection(), with the writer and then the critic.",
    "consensus": "Add a parallel() workflow as a step, and after it the agent that decides.",
    "debate": "Use a Team, whose agents write to each other.",
    "hierarchical": "Use supervisor(). Its workers may be workflows with supervisors of their own.",
    "tree_of_thoughts": "Draw it as a Graph.",
    "graph": "Use the class Graph.",
    **dict.fromkeys(("use_crewai", "use_autogen", "use_adk"), "The engines are use_native() and use_langgraph()."),
}


def refuse_unknown(what: str, given: Iterable[str], known: Collection[str]) -> None:
    """Raises `ConfigError` for the first keyword that `what`, such as "An agent", does not take."""
    for key in given:
        if key not in known:
            hint = f" {_ADVICE[key]}" if key in _ADVICE else did_you_mean(key, known)
            raise ConfigError(f"{what} has no option '{key}'.{hint or ' It has: ' + ', '.join(known) + '.'}")


def checked_names(capabilities: tuple[str, ...]) -> tuple[str, ...]:
    for name in capabilities:
        if isinstance(name, list | tuple):
            raise ConfigError("Give each name as an argument of its own, as in requires('weather', 'github').")
        if not isinstance(name, str):
            raise ConfigError(f"requires takes names, such as 'weather', not {name!r:.80}. Give a function in tools=.")
    return capabilities


def no_attribute(owner: object, name: str) -> AttributeError:
    """Returns the error for a method that is not there."""
    advice = f". {_METHODS[name]}" if name in _METHODS else ""
    return AttributeError(f"{type(owner).__name__!r} object has no attribute {name!r}{advice}", name=name, obj=owner)
