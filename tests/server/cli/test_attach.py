"""`roost attach` on a real PTY, and `roost terminal`."""

import asyncio
import contextlib
import fcntl
import json
import os
import signal
import struct
import termios

import pyte
import pytest

from roost_server.cli import attach as command
from roost_server.cli.attach_tty import DetachKey
from roost_server.cli.client import Client
from roost_server.terminals.console import ConsoleViewer
from roost_server.terminals.outbox import LONG_OUTAGE_SECONDS
from roost_vm.tasks import Tasks
from tests.support.app.xterm import xterm_states
from tests.support.common.server import ROOST
from tests.support.common.waiting import eventually

pytestmark = pytest.mark.e2e


class Window:
    """The user's terminal emulator."""

    def __init__(self):
        self.fd, self.tty = os.openpty()
        self.output = b""
        self.resize(80, 24)
        self.modes_at_first = termios.tcgetattr(self.tty)
        asyncio.get_running_loop().add_reader(self.fd, self._read)

    def _read(self):
        self.output += os.read(self.fd, 65536)

    def resize(self, cols, rows):
        fcntl.ioctl(self.fd, termios.TIOCSWINSZ, struct.pack("4H", rows, cols, 0, 0))

    def type(self, text):
        os.write(self.fd, text.encode())

    async def shows(self, text):
        await eventually(lambda: text.encode() in self.output)

    async def state(self):
        return (await asyncio.to_thread(xterm_states, [self.output]))[0]


@pytest.fixture
async def open_window(server, ada):
    async with contextlib.AsyncExitStack() as stack:

        async def start(*args):
            window = Window()
            stack.callback(os.close, window.fd)
            stack.callback(os.close, window.tty)
            stack.callback(asyncio.get_running_loop().remove_reader, window.fd)
            ends = dict.fromkeys(("stdin", "stdout", "stderr"), window.tty)
            window.process = await asyncio.create_subprocess_exec(
                "setsid", "--ctty", *ROOST, "attach", *args, env=server.environment(ada), **ends
            )
            stack.push_async_callback(window.process.wait)
            stack.callback(lambda: window.process.returncode is None and window.process.kill())
            await window.shows("$ ")
            return window

        yield start


async def test_it_resizes_detaches_and_comes_back_with_history(open_window):
    window = await open_window("work")
    window.type("echo waits-$((0+1)); until [ \"$(stty size)\" = '30 100' ]; do sleep 0.05; done; ")
    window.type("seq 200; echo end-$((1+1))\r")
    # Resized while it still reads the line, bash draws that again, and the output starts where the line ends.
    await window.shows("waits-1")
    window.resize(100, 30)
    await window.shows("end-2")
    window.type("\x1d")
    assert await window.process.wait() == 0
    await window.shows("`roost attach work` goes back")

    again = await open_window("work")
    await again.shows("\r\n100\r\n")
    again.type("exit 7\r")

    assert await again.process.wait() == 7
    state = await again.state()
    assert [row for row in state["history"] + state["main"] if row.isdigit()] == [str(n) for n in range(1, 201)]


@pytest.mark.parametrize("ending", ["the detach key", "a signal", "a revoked device"])
async def test_the_local_terminal_is_restored_after(ending, server, ada, open_window):
    window = await open_window()
    window.type(r"printf '\e[?1049;1;1003;1006;2004h\e[?25l\e[3;9r\e[31m\e=in-%s\e(0' full-screen; sleep 999" + "\r")
    await window.shows("in-full-screen")
    assert termios.tcgetattr(window.tty) != window.modes_at_first

    if ending == "the detach key":
        window.type("\x1d")
    elif ending == "a signal":
        window.process.send_signal(signal.SIGTERM)
    else:
        await server.parts.accounts.revoke(ada.id, (await server.parts.accounts.devices(ada.id))[0].id)

    assert await window.process.wait() == {"the detach key": 0, "a signal": 143, "a revoked device": 1}[ending]
    os.write(window.tty, b"the-end")
    await window.shows("the-end")
    assert termios.tcgetattr(window.tty) == window.modes_at_first
    left, fresh = await asyncio.to_thread(xterm_states, [window.output, b""])
    for part in ("alternate", "modes", "pen", "cursor_hidden", "mouse_encoding", "region", "line_drawing"):
        assert left[part] == fresh[part], part
    assert b"Traceback" not in window.output


async def test_piped_input_runs_and_gives_the_status_of_a_shell_that_starts_slowly(server, ada):
    await server.cli("exec", "sh", "-c", "echo sleep 2 >> .bashrc", user=ada)
    done = await server.cli("attach", user=ada, input="echo piped-$((6*7))\nexit 5\n")
    assert (done.returncode, "piped-42" in done.stdout) == (5, True)


class FakeConsole:
    size = (80, 24)

    def __init__(self):
        self.keys, self.screen = asyncio.Queue(), pyte.Screen(80, 24)
        self.read, self._stream = self.keys.get, pyte.ByteStream(self.screen)

    async def write(self, data):
        self._stream.feed(data)

    async def shows(self, text):
        await eventually(lambda: any(text in row for row in self.screen.display))


@pytest.fixture
async def roaming(ada, start_relay, monkeypatch):
    """The command's own loop behind a relay, with a clock that the test can move."""
    monkeypatch.setattr(command, "LAST_RETRY_SECONDS", 0.01)
    relay, console = await start_relay(ada.url), FakeConsole()
    console.skipped_seconds = 0
    viewer = ConsoleViewer(console, "main", clock=lambda: command.time.time() + console.skipped_seconds)
    async with Tasks() as tasks:
        tasks.spawn(command.stay_attached(Client(relay.url, ada.token), viewer))
        tasks.spawn(viewer.take_input())
        await console.shows("$ ")
        yield relay, console


async def test_it_recovers_unaided_from_thirty_refused_dials(roaming):
    relay, console = roaming
    relay.refusals_left = 30
    relay.cut()
    console.keys.put_nowait(b"echo x >> f; echo lines=$(wc -l < f)\r")
    await console.shows("lines=1")
    assert relay.dials == 32


async def test_it_notices_a_dead_path_and_what_was_typed_into_it_runs_once(roaming, monkeypatch):
    relay, console = roaming
    monkeypatch.setattr(command, "PING_SECONDS", 0.3)
    relay.black_hole(up=False)
    console.keys.put_nowait(b"echo x >> f\r")
    await eventually(lambda: relay.dials > 1)
    console.keys.put_nowait(b"echo lines=$(wc -l < f)\r")
    await console.shows("lines=1")


async def test_after_a_long_outage_unsent_text_is_shown_and_does_not_run(roaming):
    relay, console = roaming
    relay.refusals_left = 10**9
    relay.cut()
    await eventually(lambda: relay.dials > 2)
    console.keys.put_nowait(b"touch late\r")
    await eventually(lambda: console.keys.empty())
    console.skipped_seconds, relay.refusals_left = LONG_OUTAGE_SECONDS, 0

    await console.shows(r"Not sent: 'touch late\r'")
    console.keys.put_nowait(b"ls late\r")
    await console.shows("No such file")
    await eventually(lambda: "Not sent" not in "".join(console.screen.display))


async def test_it_rides_out_a_sleep(server, ada, roaming):
    _, console = roaming
    console.keys.put_nowait(b"kept=42; echo se''t\r")
    await console.shows("set")
    await (await server.parts.machines.of(ada.id)).sleep()
    console.keys.put_nowait(b"echo kept-$kept\r")
    await console.shows("kept-42")


def test_the_detach_key_is_found_in_every_encoding_but_not_in_a_paste():
    key = DetachKey("Ctrl-]")
    typed = (b"a\x1d", b"\x1b[27;5;93~", b"\x1b[93;5u", b"\x1b[200~\x1d", b"\x1d\x1b[201~\x1d")
    assert [key.find(each) for each in typed] == [1, 0, 0, None, 7]


async def test_terminals_are_managed_from_the_command_line(server, ada):
    async def roost(*args):
        done = await server.cli("terminal", *args, user=ada)
        return done.stdout + done.stderr

    assert await roost("new") == "1\n"
    assert await roost("rename", "1", "build") == ""
    assert (await roost("list")).split()[5:8] == ["build", "running", "80x24"]
    assert (await roost("share", "build", "--expires", "5m")).startswith(f"{server.url}/#share=")
    (share,) = json.loads(await roost("shares", "--json"))
    assert await roost("unshare", share["id"]) == ""
    assert await roost("close", "build") == ""
    assert await roost("read", "build") == "roost: No terminal is named 'build'. The machine has none.\n"
    assert "like 15m" in await roost("share", "--expires", "soon")
