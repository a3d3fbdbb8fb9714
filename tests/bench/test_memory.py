"""Search, check and push in a `sandbox` machine, with 1,000 notes and with 10,000."""

import random
import time

import pytest

from tests.support.clients.memory import write_note

pytestmark = pytest.mark.bench
COMMANDS = {
    "search": "memory search word17 word23",
    "check": "memory check",
    "push": "date +%N >> /memory/knowledge/facts/n0.md; memory save",
}


@pytest.mark.timeout(600)
async def test_times_grow_no_faster_than_memory(inside, report):
    await inside.sh("memory sync")
    staged = (await inside.machine()).record.folder / "files/home/notes"
    chance, seconds = random.Random(0), {}
    for first, count in ((0, 1000), (1000, 10_000)):
        for number in range(first, count):
            words = " ".join(f"word{chance.randrange(5000)}" for _ in range(150))
            write_note(staged / str(count), f"n{number}.md", f"{words} [[n{chance.randrange(count)}]]")
        await inside.sh(f"cp -rT ~/notes/{count} /memory/knowledge/facts; memory save")
        for name, command in COMMANDS.items():
            runs = []
            for _ in range(3):
                started = time.perf_counter()
                assert (result := await inside.run(command)).status == 0 or name == "search", result
                runs.append(time.perf_counter() - started)
            seconds[name, count] = min(runs)
            report(f"{name}, {count} notes", min(runs) * 1000, "ms")
    for name in COMMANDS:
        report(f"{name}, 10,000 notes / 1,000", seconds[name, 10_000] / seconds[name, 1000], "x", at_most=10)
