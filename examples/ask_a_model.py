"""Ask a model for text, a typed answer and a tool call. Set MODEL, such as ollama:llama3.2, to use a real one."""

import os

from pydantic import BaseModel

from requisite_hub import AI
from requisite_hub.testing import ScriptedModel, call


class Person(BaseModel):
    name: str
    age: int


def add(a: int, b: int) -> int:
    """Add two numbers."""
    return a + b


def model(*script):
    return AI(os.environ.get("MODEL") or ScriptedModel(*script))


for piece in model("Hello from a script.").stream("Say hello."):
    print(piece, end="", flush=True)
print()
print(repr(model('{"name": "Ada", "age": 36}').chat("Extract: Ada is 36.", response_model=Person)))
response = model(call("add", a=20, b=22), "It is {result}.").chat_response("20 + 22?", tools=[add], max_turns=3)
print(response.content, response.tool_calls_executed, f"{response.usage.total_tokens} tokens")
