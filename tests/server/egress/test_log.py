"""The egress log: what a read shows, and its retention."""

import asyncio

from roost_server.egress import log
from roost_server.http.feed import Feed
from roost_vm.errors import UnavailableError
from roost_vm.tasks import Tasks
from tests.support.common.waiting import eventually


async def test_pruning_outlives_an_outage_of_the_database(monkeypatch):
    class Down:
        tries = 0

        async def run(self, work):
            self.tries += 1
            raise UnavailableError("The server's database failed.")

    monkeypatch.setattr(log, "PRUNE_SECONDS", 0.01)
    db = Down()
    async with Tasks() as tasks:
        pruning = tasks.spawn(log.EgressLog(db, Feed(), keep_days=1).keep_pruning())
        await eventually(lambda: db.tries > 1 or pruning.done())
        assert not pruning.done()


async def test_an_entry_that_ends_during_a_read_shows_as_it_ended(server, ada):
    entries = server.parts.egress.log
    with entries.entry(ada.id, "example.com", log.HOST_SOURCE, "inspected") as entry:
        await entries.batches.flush()
        reading = asyncio.create_task(entries.read(ada.id, None, 10))
        await asyncio.sleep(0)  # The read is now fetching the row, which holds the entry as it began.
        entry.status = 200
    assert [each.status for each in await reading] == [200]
