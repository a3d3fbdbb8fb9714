"""Work with a time limit."""

import asyncio

import pytest

from roost_vm.tasks import within


async def test_work_gives_its_result_or_its_error_or_is_ended_by_the_limit():
    done, failed, late = (asyncio.Future() for _ in range(3))
    done.set_result(42)
    failed.set_exception(KeyError())

    assert await within(done, 60) == 42
    with pytest.raises(KeyError):
        await within(failed, 60)
    with pytest.raises(TimeoutError):
        await within(late, 0.01)
    assert late.cancelled()
    with pytest.raises(TimeoutError):
        await within(asyncio.gather(asyncio.Future(), return_exceptions=True), 0.01)


@pytest.mark.parametrize("turns", range(5))
async def test_a_cancellation_that_comes_as_the_work_ends_is_kept(turns):
    due = asyncio.Event()

    async def serve():
        await within(due.wait(), 60)
        await asyncio.Future()

    serving = asyncio.create_task(serve())
    await asyncio.sleep(0)
    due.set()
    for _ in range(turns):
        await asyncio.sleep(0)
    serving.cancel()

    await asyncio.wait([serving], timeout=60)
    assert serving.cancelled()
