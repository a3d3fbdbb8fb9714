"""The pauses between the runs of a service."""

from roost_vm.guest.supervisor.supervised import next_pause


def test_pauses_double_up_to_ten_minutes_and_start_over_after_a_steady_run():
    pauses = [0.0]
    for _ in range(13):
        pauses.append(next_pause(pauses[-1], ran_seconds=2))
    assert pauses[1:] == [0.5, 1, 2, 4, 8, 16, 32, 64, 128, 256, 512, 600, 600]
    assert next_pause(600, ran_seconds=45) == 0.5
