"""What the `tools` command costs in a machine, against a bare start of the Python that runs it."""

import statistics

import pytest

pytestmark = pytest.mark.bench

ROUNDS = 60
SCRIPT = r"""
eval "python=($(sed -n 's/^exec \(.*\) -c .*/\1/p' "$(command -v tools)"))"
timed() { local start=$EPOCHREALTIME; "$@" >/dev/null; printf '%s ' $((${EPOCHREALTIME/./} - ${start/./})); }
tools --help | grep schedule >/dev/null
for _ in $(seq ROUNDS); do timed "${python[@]}" -c pass; timed tools --help; timed tools account show; echo; done
"""


async def test_the_command_starts_quickly(bridge, report):
    rounds = [map(int, line.split()) for line in (await bridge.sh(SCRIPT.replace("ROUNDS", str(ROUNDS)))).splitlines()]
    assert len(rounds) == ROUNDS
    bare, manual, call = (statistics.median(column) / 1000 for column in zip(*rounds, strict=True))
    report("tools --help / bare Python start", manual / bare, "x", at_most=3, note=f"{manual:.1f} / {bare:.1f} ms")
    report("a logged tool call / bare Python start", call / bare, "x", note=f"{call:.1f} ms")
