"""An answer that comes in the instant a run is put to rest."""

import asyncio

import pytest

from requisite_hub.runs.waits import Waits


@pytest.mark.parametrize("answer_first", [False, True])
def test_an_answer_that_nobody_acted_on_is_still_awaited_when_the_run_parks(answer_first):
    async def rest():
        waits = Waits("root", "run", records=None)
        waits.expect("batch")
        branch = asyncio.create_task(waits.answer("batch"))
        await asyncio.sleep(0)
        if answer_first:
            waits.take("batch", {"action": "accept"})
        waits.keep_open = True
        branch.cancel()
        await asyncio.wait([branch])
        if not answer_first:
            waits.take("batch", {"action": "accept"})
        return list(waits.open)

    assert asyncio.run(rest()) == ["batch"]
