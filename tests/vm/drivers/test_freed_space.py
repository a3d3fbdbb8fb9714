"""What a VM's guest deletes, the host gets back."""

import pytest

from tests.support.common.waiting import eventually
from tests.support.hosts.vms import FIRECRACKER, PATIENCE_SECONDS, QEMU, check_disk, subject_on

MIB = 1 << 20


@pytest.mark.slow
@pytest.mark.parametrize("driver", [QEMU, FIRECRACKER])
async def test_deleting_a_file_shrinks_the_disk_on_the_host_and_spares_the_others(driver, tmp_path):
    async with subject_on(driver, tmp_path) as machine:
        if driver == "firecracker" and not (await machine.driver.vmm.release.programs()).discards:
            pytest.skip("This build of Firecracker has no discard.")
        await machine.awake()
        disk = machine.driver.disk_path(machine.spec)
        kept = await machine.sh("yes | head -c 40M > large; seq 99999 > kept; sync; md5sum kept")
        full = disk.stat().st_blocks * 512
        await machine.sleep()
        await machine.awake()
        await machine.sh("rm large; sync")
        await eventually(lambda: disk.stat().st_blocks * 512 < full - 35 * MIB, PATIENCE_SECONDS)
        assert await machine.sh("dd if=kept iflag=nocache count=0 status=none; md5sum kept") == kept
        await machine.shut_down()
        assert not await check_disk(disk)
