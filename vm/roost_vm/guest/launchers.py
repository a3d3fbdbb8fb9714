"""The commands that roost adds to a machine's PATH."""

import shlex

from roost_vm.guest.guest import Guest

COMMANDS = {
    "agent": ("-m", "roost_harness.command"),
    "tools": ("-c", "from roost_harness.bridge.command import main; main()"),
    "memory": ("-m", "roost_harness.memory"),
    "git-remote-roost": ("-m", "roost_harness.memory.remote"),
}


def install(guest: Guest) -> None:
    folder = guest.runtime_dir / "bin"
    folder.mkdir(exist_ok=True)
    for name, arguments in COMMANDS.items():
        launcher = folder / name
        launcher.write_text(f'#!/bin/sh\nexec {shlex.join([*guest.space.python, *arguments])} "$@"\n')
        launcher.chmod(0o755)
    guest.space.environment["PATH"] = f"{folder}:{guest.space.environment['PATH']}"
