from itertools import islice

from director.clouds.base import pauses


def test_polls_come_quickly_at_first_and_back_off_to_one_a_second():
    waits = list(islice(pauses(), 30))

    assert waits == sorted(waits)
    assert sum(waits[:3]) < 0.05
    assert waits[-1] == 1
