"""Headless xterm.js, the emulator that the app draws with, as the judge of what a stream of bytes shows."""

import base64
import json
import subprocess
from pathlib import Path

SCRIPT = Path(__file__).with_name("xterm_state.mjs")


def xterm_states(streams, cols=80, rows=24):
    """The state that each stream leaves a fresh terminal in. One call starts Node once, so pass many."""
    jobs = [{"cols": cols, "rows": rows, "stream": base64.b64encode(stream).decode()} for stream in streams]
    done = subprocess.run(["node", SCRIPT], input=json.dumps(jobs), capture_output=True, text=True, timeout=110)
    assert done.returncode == 0, f"Headless xterm.js failed. Has `npm ci` run in web/?\n{done.stderr}"
    return json.loads(done.stdout)
