"""What a live agent reports reaches the log once and in order, wherever its stream is cut."""

import itertools

import pytest

from roost_harness.agents.backlog import Backlog
from roost_harness.contract import CutOffError
from roost_vm.link.messages.agent_events import Delta, Entry, Noted, TurnEnded, TurnStarted

REPORTS = [Noted("same"), Noted("same"), Noted("last"), TurnEnded("done")]


class Host:
    """Each append has two moments, before and after its commit. It is cut off at one of them all."""

    def __init__(self, cut_at):
        self.entries, self.live = [Entry(1, 0, TurnStarted())], ""
        self._cuts = (moment == cut_at for moment in itertools.count())

    async def read(self, after):
        return self.entries[after : after + 1]

    async def show(self, delta):
        self.live += delta.text

    async def append(self, event):
        self._pass_a_moment()
        self.entries.append(Entry(len(self.entries) + 1, 0, event))
        self._pass_a_moment()
        return self.entries[-1]

    def _pass_a_moment(self):
        if next(self._cuts):
            self.live = ""
            raise CutOffError


@pytest.mark.parametrize("cut_at", range(2 * len(REPORTS) - 1))
async def test_a_cut_loses_and_repeats_nothing(cut_at):
    backlog, host = Backlog(turn_seq=1), Host(cut_at)
    for report in (Delta("text", "Once "), Delta("text", "upon"), *REPORTS):
        backlog.write(report)
    with pytest.raises(CutOffError):
        await backlog.carry(host)
    assert await backlog.carry(host)
    assert ([entry.event for entry in host.entries[1:]], host.live) == (REPORTS, "Once upon")
