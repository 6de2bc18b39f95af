import asyncio

import pytest

from director.clouds.waiting import limited


def within(seconds, work):
    async def run():
        return await limited(work, lambda: asyncio.timeout(seconds))

    return asyncio.run(run())


def test_work_that_never_waits_gets_no_limit():
    async def answer():
        return "pong"

    assert asyncio.run(limited(answer(), lambda: pytest.fail("a limit was made"))) == "pong"


@pytest.mark.parametrize("pauses", [[], [0], [0.001, 0, 0.001]])
def test_the_result_or_the_error_of_the_work_comes_through(pauses):
    async def divide(by):
        for pause in pauses:
            await asyncio.sleep(pause)
        return 6 / by

    assert within(60, divide(2)) == 3
    with pytest.raises(ZeroDivisionError):
        within(60, divide(0))


@pytest.mark.parametrize("earlier_waits", [0, 1])
def test_the_limit_cancels_the_work_and_lets_it_tidy_up(earlier_waits):
    tidied = []

    async def hang():
        try:
            for _ in range(earlier_waits):
                await asyncio.sleep(0)
            await asyncio.Event().wait()
        finally:
            await asyncio.sleep(0.001)
            tidied.append(True)

    with pytest.raises(TimeoutError):
        within(0.01, hang())
    assert tidied


def test_a_shorter_limit_within_the_work_stays_its_own():
    async def give_up():
        try:
            async with asyncio.timeout(0.001):
                await asyncio.Event().wait()
        except TimeoutError:
            return "gave up"

    assert within(60, give_up()) == "gave up"
