"""On a computer without KVM, these run the tests marked `firecracker` inside an emulated one that has it."""

import pytest

from tests.support.hosts.kvm_host import run_in_kvm_host
from tests.support.hosts.vms import VM

pytestmark = [*VM, pytest.mark.kvm_host]


@pytest.mark.slow
@pytest.mark.parametrize("suite", ["test_contract.py", "test_cycles.py", "test_templates.py"])
async def test_the_suite_passes_on_the_real_firecracker(tmp_path, suite):
    await run_in_kvm_host(tmp_path, "-v", "-m", "firecracker", f"tests/vm/drivers/{suite}")
