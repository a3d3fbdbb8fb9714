"""On a computer without KVM, these run the tests marked `firecracker` inside an emulated one that has it."""

import pytest

from tests.support.kvm_host import run_in_kvm_host
from tests.support.vms import VM

pytestmark = [*VM, pytest.mark.kvm_host]
CONTRACT = "tests/vm/drivers/test_contract.py"


async def test_the_contract_suite_and_the_main_story_pass_on_the_real_firecracker(tmp_path):
    story = "tests/e2e/test_firecracker_story.py"
    output = await run_in_kvm_host(tmp_path, "-v", "-m", "firecracker and not slow", CONTRACT, story)
    assert "outlive_a_cold_sleep PASSED" in output


@pytest.mark.slow
async def test_the_slow_suites_pass_on_the_real_firecracker(tmp_path):
    cycles = "tests/vm/drivers/test_cycles.py"
    await run_in_kvm_host(tmp_path, "-v", "-m", "firecracker and slow", CONTRACT, cycles)
