"""Takes one machine through its life, and kills itself at a chosen point: crashing.py STATE_DIR WHEN:STEP."""

import asyncio
import os
import signal
import sys

from roost_server.machines.lifecycle.steps import LifecycleSteps
from roost_vm.drivers.process import Process
from roost_vm.drivers.sandbox.driver import SandboxDriver
from roost_vm.drivers.sandbox.instance import Sandbox
from tests.support.clients.machines import Bare, sh


def die(*_):
    os.kill(os.getpid(), signal.SIGKILL)


def die_at(when, owner, name):
    original = getattr(owner, name)

    async def step(*arguments):
        if when == "after":
            await original(*arguments)
        die()

    setattr(owner, name, die if when == "before" else step)


async def main(state_dir, point):
    machine = await (await Bare(state_dir, [SandboxDriver()]).start()).machine()
    await sh(machine, "echo kept > file")
    await machine.sleep(cold=True)
    when, step = point.split(":")
    owner, name = step.split(".")
    die_at(when, {kind.__name__: kind for kind in (Process, Sandbox, SandboxDriver, LifecycleSteps)}[owner], name)
    await sh(machine, "sleep 1000 >/dev/null 2>&1 & echo $! > /tmp/sleeper")
    await machine.sleep()
    await machine.wake("test")
    await machine.sleep(cold=True)


if __name__ == "__main__":
    asyncio.run(main(*sys.argv[1:]))
