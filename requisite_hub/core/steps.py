"""Each model call, tool call and wait for a person is a step with a JSON outcome."""

import time
from collections.abc import Awaitable, Callable
from contextlib import AbstractAsyncContextManager, AbstractContextManager, nullcontext
from typing import Literal

from requisite_hub._runtime.codec import Json
from requisite_hub.core.context import CallContext
from requisite_hub.core.ledger import Ledger

StepKind = Literal["model", "tool", "function", "wait"]
Action = Callable[[], Awaitable[Json]]


class Steps:
    """Runs steps directly. A durable run replaces this with steps that are checkpointed and replayed.

    Code that uses steps must therefore be deterministic between them: on replay it has to ask for the same steps
    in the same order. Work that runs side by side takes a `branch` each.
    """

    durable = False
    key = ""
    """Names this line of steps among those of all durable runs."""
    safe_to_repeat: Callable[[str], Awaitable[bool]] | None = None
    """Says whether the config lets a tool that writes be called again on a guess. The runner sets this."""
    note: Callable[[Json], None] | None = None
    """Is told of each step: its `kind`, `name`, `started`, `seconds`, and `outcome` or `raised`."""

    @property
    def resting(self) -> bool:
        """Whether the run is being cancelled only to go on later."""
        return False

    @property
    def replaying(self) -> bool:
        """Whether the next step has been run, and paid for, before."""
        return False

    @property
    def confirmed_at(self) -> float:
        """When someone last vouched for the run's caller. A plain run's caller is still there."""
        return time.time()

    async def step(self, kind: StepKind, name: str, action: Action, *, repeatable: bool, given: object = None) -> Json:
        """Takes a step. `repeatable` says whether the action may run again when a crash hid its outcome.

        If not, a person has to find out, and is shown `given`, such as a call's arguments.
        """
        if self.note is None:
            return await action()
        record: Json = {"kind": kind, "name": name, "started": time.time()}
        try:
            outcome = record["outcome"] = await action()
            return outcome
        except BaseException as error:
            record["raised"] = error
            raise
        finally:
            record["seconds"] = time.time() - record["started"]
            self.note(record)

    def checking(self, kind: StepKind, name: str) -> AbstractAsyncContextManager[None]:
        """Encloses a check that may refuse what comes next, and might not on another day. A replay is refused again."""
        return nullcontext()

    async def admit(self, name: str, check: Callable[[], Awaitable[None]]) -> None:
        """Checks that the run `name`, whose steps these are, may begin. One that has begun is not checked again."""
        await check()

    def preparing(self) -> AbstractContextManager[None]:
        """Encloses a slow wait between steps, during which another branch's question must not put the run to rest."""
        return nullcontext()

    async def try_again(self, name: str, lack: str, attempt: int) -> bool:
        """Says whether to look again for something that the run requires. A resumed run waits for a person first."""
        return False

    async def wait_for_rights(self, name: str, why: str, attempt: int) -> bool:
        """Says whether to look up the caller's rights again. A durable run waits for a person first."""
        return False

    def branch(self, key: str) -> "Steps":
        """Returns the steps of one of several concurrent branches. `key` is the same on every replay, and used once."""
        return self

    async def share_spending(self, ledger: Ledger) -> None:
        """Tells other hubs what this run has spent of the budgets that it shares with them, and hears the total."""

    def note_unfit_answer(self, error: Exception) -> None:
        """Notes that the last answer of a model in this branch could not be used, and that `error` says so."""

    def inside(self, name: str, given: object, *, by_name: bool) -> "AbstractAsyncContextManager[Steps]":
        """Gives the steps of the run `name`, which the step in progress has started with `given`.

        `by_name` says that it was called as a tool, which may be all that the step does.
        """
        return nullcontext(self)

    async def ask(self, name: str, message: str, schema: Json, context: CallContext) -> Json | None:
        """Waits for a person to fill in a form. None means that they declined.

        Directly, that takes a host which can be asked (see `Host.can`), and otherwise raises `ProtocolError`.
        """
        return await context.ask_form(message, schema)
