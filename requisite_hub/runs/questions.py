"""Questions and answers as the store has them. An answer is an MCP elicitation result, with who gave it and when."""

import secrets
import time

from requisite_hub._runtime.codec import Json
from requisite_hub.core.context import Decision
from requisite_hub.core.questions import NO, yes

HELD = "held-"
"""Begins the id of a question whose asker stays in memory. If it is not answered, it lasts one segment."""
FEW = 100
"""How many of a run's questions are read after each answer. Reading all would take the square of their number."""


def held_id() -> str:
    """Returns an id for a question that no replay asks again."""
    return f"{HELD}{secrets.token_hex(8)}"


def is_held(id: str) -> bool:
    return id.startswith(HELD)


def shown_id(root: str, asker: str, id: str) -> str:
    """Returns the id by which people know a question. Items of one run may ask the very same one."""
    return id if asker == root else f"{asker}:{id}"


def asker_and_id(root: str, shown: str) -> tuple[str, str]:
    """Undoes `shown_id`: returns the run or item that asks, and the id that the question has there."""
    item, _, id = shown.rpartition(":")
    return item or root, id


def signed(reply: Json, by: str | None, reason: str | None = None) -> Json:
    return {**reply, "by": by, "at": time.time(), "reason": reason or reply.get("reason")}


def content_of(answer: Json) -> Json | None:
    """Returns what was filled in, or None for a no."""
    return answer["content"] if answer["action"] == "accept" else None


def decision_of(answer: Json) -> Decision:
    content = content_of(answer)
    rest_of_run = content is not None and content.get("rest_of_run") is True
    return Decision(content is not None, answer.get("reason"), answer.get("by"), rest_of_run)


def answer_of(decision: Decision) -> Json:
    return signed(yes({"rest_of_run": decision.rest_of_run}) if decision else NO, decision.by, decision.reason)
