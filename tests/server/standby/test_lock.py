"""The gateways' lock on a real PostgreSQL: who gets it, and what becomes of whoever had it."""

import asyncio
import shutil
import threading

import pytest
from sqlalchemy import select

from roost_server.accounts.tables import User
from roost_server.standby.keeper import _hindrance
from roost_server.standby.lapse import HOLD_SECONDS, LAPSE_SECONDS, Watch
from roost_server.store.database import make_engine, open_database
from roost_server.store.gateway_lock import GatewayLock, LockRow
from roost_server.store.migrate import HEAD, migrate
from roost_vm.errors import ConflictError, UnavailableError
from tests.support.common.waiting import eventually

SETUP = {"s3_bucket": "roost"}


@pytest.fixture
def lock(postgres, tmp_path):
    lock = GatewayLock(make_engine(tmp_path, postgres))
    lock.create()
    yield lock
    lock.close()


def test_a_lock_is_free_once_it_is_released_or_has_been_seen_unchanged_for_longer_than_it_holds():
    watch, row = Watch(), LockRow(1, 7, "a", True, SETUP)
    assert not watch.is_free(row, 1000)
    assert not watch.is_free(row, 1000 + HOLD_SECONDS)
    assert not watch.has_seen_life
    assert not watch.is_free(row := row._replace(beat=8), 1000 + LAPSE_SECONDS)
    assert watch.has_seen_life
    assert not watch.is_free(row := row._replace(term=2), 2000)
    assert watch.is_free(row, 2000 + LAPSE_SECONDS)
    assert Watch().is_free(row._replace(holder=None), 0)


@pytest.mark.slow
def test_only_one_takes_the_lock_and_only_as_it_was_seen(lock):
    seen = lock.read()
    assert (lock.take(seen, SETUP), lock.take(seen, SETUP)) == (1, None)
    seen = lock.read()
    assert lock.renew(1)
    assert lock.take(seen, SETUP) is None
    assert lock.take(lock.read(), SETUP) == 2
    assert not lock.renew(1)
    lock.release(1)
    lock.create()
    assert lock.read().holder


@pytest.mark.slow
def test_a_standby_follows_only_a_gateway_that_is_sure_to_stop(lock):
    lock.release(lock.take(lock.read(), None))
    assert "start the first without --standby" in _hindrance(lock.read())
    lock.take(lock.read(), SETUP)
    assert _hindrance(lock.read()) is None
    term = lock.take(lock.read(), None)
    assert "once it stops by itself" in _hindrance(lock.read())
    lock.release(term)
    assert (_hindrance(lock.read()), lock.read().setup) == (None, SETUP)


@pytest.mark.slow
async def test_an_earlier_term_neither_holds_up_the_next_nor_writes(lock, postgres, tmp_path):
    old = open_database(tmp_path, postgres, lock.take(lock.read(), SETUP))
    has_written, may_commit = threading.Event(), threading.Event()

    def stall(session):
        session.add(User(name="late"))
        session.flush()
        has_written.set()
        may_commit.wait(60)

    stalled = asyncio.create_task(old.run(stall))
    await eventually(has_written.is_set)
    new = open_database(tmp_path, postgres, lock.take(lock.read(), SETUP))
    await new.run(lambda session: session.add(User(name="ada")))
    may_commit.set()
    with pytest.raises(UnavailableError):
        await stalled
    with pytest.raises(UnavailableError, match="Another gateway has taken over"):
        await old.run(lambda session: session.add(User(name="later")))
    assert await new.run(lambda session: list(session.scalars(select(User.name)))) == ["ada"]
    old.close()
    new.close()


@pytest.mark.slow
def test_only_the_gateway_in_charge_migrates(lock, postgres, tmp_path):
    engine = make_engine(tmp_path, postgres)
    migrate(engine, tmp_path, head="0006")
    engine.dispose()
    lock.take(lock.read(), SETUP)
    with pytest.raises(ConflictError, match="runs an older roost"):
        open_database(tmp_path, postgres)
    assert lock.revision() == "0006"
    open_database(tmp_path, postgres, lock.take(lock.read(), SETUP)).close()
    assert lock.revision() == HEAD


@pytest.mark.slow
async def test_a_second_server_on_the_database_is_refused_until_the_first_has_stopped(start_server, postgres, tmp_path):
    first = await start_server(database_url=postgres)
    with pytest.raises(ConflictError, match="is in charge of this database"):
        await start_server(database_url=postgres)
    await first.stop()
    (tmp_path / "second").mkdir()
    shutil.copy(first.state_dir / "master.key", tmp_path / "second")
    await start_server(database_url=postgres, state_dir=tmp_path / "second")
