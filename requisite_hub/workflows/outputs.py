"""A workflow's typed output, read from its last answer or from its state."""

from typing import Any

from requisite_hub._runtime.codec import Json, encode
from requisite_hub.core.run_results import RunResult
from requisite_hub.models.errors import OutputError
from requisite_hub.models.structured import Output
from requisite_hub.workflows.errors import WorkflowError
from requisite_hub.workflows.templates import text_of


def give_output(result: RunResult, kind: Any, workflow: str, first: Json, state: Json) -> None:
    """Sets the result's `output`, `content` and `structured`. `first` is the state that the run began with."""
    output = Output.of(kind)
    fault = f"No step gave an answer, or set any of: {', '.join(output.schema['properties'])}."
    for text in _candidates(result.content, output, first, state):
        try:
            result.output = _made_already(kind, text, state) or output.parse(text)
        except OutputError as error:
            fault = str(error)
            continue
        result.content = output.bare(text)
        result.structured = output.structured(result.output)
        return
    raise WorkflowError(f"'{workflow}' ended without its output. {fault}")


def _candidates(answer: str, output: Output, first: Json, state: Json) -> list[str]:
    texts = []
    if "answer" in state:
        if output.wrapped and output.schema["properties"]["value"].get("type") == "string":
            texts.append(encode(answer).decode())
        texts.append(answer)
    fields = {key: state[key] for key in output.schema["properties"] if key in state}
    # Input that happens to have the output's names, with defaults for the rest, is no answer.
    if any(key not in first or first[key] is not value for key, value in fields.items()):
        texts.append(text_of(fields))
    return texts


def _made_already(kind: Any, text: str, state: Json) -> Any:
    """Returns the instance that a function gave as the answer. Checking it again would run its validators twice."""
    return next((value for value in state.values() if type(value) is kind and text_of(value) == text), None)
