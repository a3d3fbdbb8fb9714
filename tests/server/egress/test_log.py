"""The egress log's retention."""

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
