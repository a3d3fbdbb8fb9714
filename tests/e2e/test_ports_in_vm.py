"""Real programs in a real VM reach other ports than 443."""

import subprocess

import pytest
from aiohttp.test_utils import RawTestServer

from roost_vm.image.layout import DOCKER
from tests.support.clients.egress import Inside
from tests.support.hosts.vms import VM
from tests.support.stand_ins.registries import apt_archive

pytestmark = [*VM, pytest.mark.slow]

APT = """
    sudo rm -f /etc/apt/sources.list.d/*
    echo "deb [trusted=yes] http://apt.test /" | sudo tee /etc/apt/sources.list > /dev/null
    sudo apt-get update -qq --error-on=any; sudo apt-get install -qq greeting > /dev/null; cat /greeting"""


async def test_git_over_ssh_and_plain_apt_outlast_a_flushed_firewall(start_server, upstreams, git_over_ssh, tmp_path):
    subprocess.run(["git", "init", "-q", "--bare", git_over_ssh.folder / "app.git"], check=True)
    async with RawTestServer(apt_archive(tmp_path)) as archive:
        upstreams.name("apt.test:80", archive.port)
        upstreams.name("git.test:22", git_over_ssh.port)
        server = await start_server(**upstreams.settings, driver="qemu")
        inside = Inside(server, ada := await server.user("ada"))
        await inside.sh(f"sudo {DOCKER}/bin/nft flush ruleset; umask 077; cat > key", git_over_ssh.key)
        assert await inside.sh(APT) == "hello from apt\n"

    await server.cli("egress", "allow", "git.test:22", user=ada)
    await inside.sh(f"""export GIT_SSH_COMMAND='ssh -i ~/key -o StrictHostKeyChecking=accept-new'
        git clone -q {git_over_ssh.user}@git.test:app.git; cd app; git switch -qc mend
        git -c user.name=Ada -c user.email=ada@example.com commit -q --allow-empty -m Mend; git push -q origin mend""")
    pushed = ["git", "-C", git_over_ssh.folder / "app.git", "log", "--format=%s", "mend"]
    assert subprocess.check_output(pushed) == b"Mend\n"
