"""The share of a machine that the user's programs may take."""

import pytest

from roost_vm.guest.init.limits import MIB, memory_limit, process_limit


@pytest.mark.parametrize(
    ("total_mib", "user_mib", "processes"), [(100, 50, 256), (256, 184, 512), (1024, 896, 2048), (16384, 16128, 8192)]
)
def test_init_keeps_a_reserve_and_the_user_at_least_half(total_mib, user_mib, processes):
    assert memory_limit(total_mib * MIB) == user_mib * MIB
    assert process_limit(total_mib * MIB) == processes
