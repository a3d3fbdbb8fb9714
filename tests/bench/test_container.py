"""A container beside its host, and beside a sandbox."""

import asyncio
import statistics
import subprocess
import time

import pytest

from roost_vm.drivers.container import layers
from tests.bench.test_machines import until
from tests.support.clients.machines import sh
from tests.support.hosts.vms import VM

pytestmark = [pytest.mark.bench, *VM]
ROUNDS, FILES, FUNCTIONS = 5, 12, 20
KEYS = "αβγδεζηθικλμνξο"  # No escape sequence holds these.

FUNCTION = (
    "double f{}(double *a, int n) {{ double s = 0; for (int i = 0; i < n; i++) s += sin(a[i * {} % n]); return s; }}"
)
SOURCE = "#include <math.h>\n#include <stdio.h>\n" + "\n".join(FUNCTION.format(n, n + 2) for n in range(FUNCTIONS))
SET_UP = f"mkdir -p build; cd build; cat > source; for n in $(seq {FILES}); do cp source $n.c; done"
BUILD = "cd build; bash -c 'TIMEFORMAT=\"%R %U %S\"; time make -sB CFLAGS=-O3 $(ls *.c | tr c o)' 2>&1"
ON_THE_HOST = 'mount --rbind /dev "$1/dev"; mount -t tmpfs none "$1/tmp"; exec chroot "$1" sh -c "cd /tmp; $2"'


def seconds(printed):
    real, user, system = map(float, printed.split())
    return {"time": real, "CPU time": user + system}


async def test_a_build_takes_what_it_takes_on_the_host(container_state, start_server, report):
    """The host runs the image's own compiler, in a chroot and on a tmpfs, so that only the container differs."""
    server = await start_server(driver="container", state_dir=container_state)
    machine = await server.parts.machines.of((await server.user()).id)
    await sh(machine, SET_UP, SOURCE.encode())
    root = container_state / layers.FOLDER_NAME / layers.base_of(machine.driver.disk_path(machine.record.spec()))
    bare = ["unshare", "--mount", "sh", "-ec", ON_THE_HOST, "sh", root, f"({SET_UP}); {BUILD}"]
    ours, hosts = [], []
    for _ in range(ROUNDS):
        ours.append(seconds(await sh(machine, BUILD)))
        hosts.append(seconds(await asyncio.to_thread(subprocess.check_output, bare, input=SOURCE.encode())))
    for measure in ("time", "CPU time"):
        inside, outside = (min(each[measure] for each in builds) for builds in (ours, hosts))
        note = f"{inside:.2f} / {outside:.2f} s"
        report(f"container: a build's {measure} / the host's", inside / outside, "x", note=note, at_most=1.1)


async def test_a_wake_is_like_a_sandboxs(container_state, start_server, attach, report):
    server = await start_server(state_dir=container_state)
    users = {driver: await server.user(driver) for driver in ("sandbox", "container")}
    await users["container"].post("/api/v1/machine/upgrade")
    viewers = {driver: await attach(user) for driver, user in users.items()}
    times = {driver: [] for driver in users}
    for key in KEYS:
        for driver, viewer in viewers.items():
            await users[driver].post("/api/v1/machine/sleep")
            started, seq, attaches = time.perf_counter(), viewer.seq, len(viewer.all("attached"))
            await viewer.type(key)
            await until(lambda viewer=viewer, attaches=attaches: len(viewer.all("attached")) > attaches)
            await viewer.type(key, seq=seq)  # The key that woke the machine is sent again, as every client does.
            times[driver].append(await until(lambda viewer=viewer, key=key: key.encode() in viewer.drawn) - started)
    sandbox, container = (statistics.median(each) * 1000 for each in times.values())
    note = f"{container:.0f} / {sandbox:.0f} ms"
    report("container: wake to first echo / a sandbox's", container / sandbox, "x", note=note, at_most=1.2)
