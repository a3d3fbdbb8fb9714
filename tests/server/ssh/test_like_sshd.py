"""What clients and scripts expect of an SSH server."""

import asyncio
import os
import subprocess
import sys

import pytest

from tests.support.common.programs import python_program
from tests.support.common.waiting import eventually

pytestmark = pytest.mark.e2e


async def test_a_command_knows_its_user_its_connection_and_its_terminal(openssh):
    async with openssh.connect() as connection:
        client, server = connection.get_extra_info("sockname")[1], openssh.port
        plain = (await connection.run("env")).stdout.splitlines()
        told, real = (await connection.run('echo "[$SSH_TTY]" "[$(tty)]"', term_type="xterm")).stdout.split()
    assert {"LOGNAME=user", f"SSH_CLIENT=127.0.0.1 {client} {server}"} <= set(plain)
    assert f"SSH_CONNECTION=127.0.0.1 {client} 127.0.0.1 {server}" in plain
    assert not any(line.startswith("SSH_TTY=") for line in plain)
    assert told == real


async def test_what_a_start_up_file_prints_stays_out_of_the_output(openssh, box):
    await box.sh("echo 'echo noise' > .bashrc")
    assert (await openssh.run("ssh", "roost", "echo alone")).stdout == b"alone\n"


@pytest.mark.parametrize("options", ["-T", "-tt"])
async def test_closed_output_ends_the_program_that_writes_to_it(openssh, box, options):
    pipeline = f"ssh -F {openssh.config} {options} roost 'yes; echo $? > status' | head -1"
    async with openssh.start("sh", "-c", pipeline) as client:  # Its input stays open, as a terminal does.
        await client.wait()
        assert (await client.stdout.read()).strip() == b"y"
    if options == "-T":  # The rest of the command goes on.
        assert await box.sh("cat status") == "141\n"


@pytest.mark.slow
async def test_ssh_audit_finds_no_failure(openssh):
    environment = os.environ | {"PYTHONPATH": str(await asyncio.to_thread(python_program, "ssh-audit==3.9.0"))}
    audit = [sys.executable, "-m", "ssh_audit", "--no-colors", "--skip-rate-test", f"127.0.0.1:{openssh.port}"]
    done = await asyncio.to_thread(subprocess.run, audit, env=environment, capture_output=True, text=True)
    assert "(kex) curve25519-sha256" in done.stdout
    assert [line for line in done.stdout.splitlines() if "[fail]" in line] == []


async def test_what_a_command_started_in_the_background_outlives_a_lost_connection(openssh, box):
    async with openssh.start("ssh", "roost", "sleep 600 >/dev/null 2>&1 & echo $$ $!; wait") as client:
        shell, server = (await client.stdout.readline()).decode().split()
    await eventually(lambda: box.sh(f"[ -e /proc/{shell} ] || echo gone"))
    await box.sh(f"kill {server}")
