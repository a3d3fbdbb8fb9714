"""What each job costs at its usual size and at ten times that."""

import asyncio
import os
import resource
import subprocess
import time
from functools import partial

import msgspec
import pyrage
import pytest
from sqlalchemy import insert, select

from roost_harness.memory.notes import compose
from roost_server.conversations.tables import ConversationRow
from roost_server.store.base import new_id
from roost_vm.link.messages.agent_workspace import RecordTurn
from roost_vm.programs import generations
from tests.support.clients.backups import back_up

pytestmark = [pytest.mark.bench, pytest.mark.timeout(900)]


def cpu_seconds():
    """Of this process, of its children that have ended, and of every descendant that runs."""
    seconds = sum(sum(resource.getrusage(who)[:2]) for who in (resource.RUSAGE_SELF, resource.RUSAGE_CHILDREN))
    for process in (each for generation in generations(os.getpid()) for each in generation):
        try:
            with open(f"/proc/{process.pid}/stat") as stat:
                seconds += sum(map(int, stat.read().rpartition(")")[2].split()[11:15])) / os.sysconf("SC_CLK_TCK")
        except OSError:
            continue
    return seconds


async def cpu_of(work):
    before = cpu_seconds()
    await work
    return cpu_seconds() - before


async def time_of(work):
    """For memory: the CPU time of the git that the server confines is accounted to no process here."""
    before = time.perf_counter()
    await work
    return time.perf_counter() - before


def compare(report, name, figures, unit, at_most):
    (usual, small), (tenfold, large) = figures.items()
    for size, value in figures.items():
        report(f"{name}, {size:,}", value, unit)
    report(f"{name}, {tenfold:,} / {usual:,}", large / small, "x", at_most=at_most)


def turn(seq):
    return RecordTurn("long", "A long chat", seq, 1.7e9 + seq, " ".join(os.urandom(4).hex() for _ in range(120)))


def history_of(turns):
    """For git fast-import: a commit for each turn, with its note in the timeline."""
    for seq in turns:
        note = compose(f"turn-{seq}", "turn", f"In [[chat-long]]:\n\n{turn(seq).text}")
        yield "commit refs/heads/main\ncommitter a <a@roost.invalid> 1700000000 +0000\ndata 4\nTurn\n"
        yield "from refs/heads/main^0\n" if seq == turns[0] else ""
        yield f"M 644 inline timeline/raw/turn-{seq}.md\ndata {len(note)}\n{note}\n"


async def test_saving_memory_after_a_turn(server, ada, inside, report):
    await inside.sh("memory save")
    home = (await inside.machine()).record.folder / "files/home"
    objects = server.parts.settings.state_dir / "objects"
    seconds, sent, whole = {}, {}, {}

    async def record(seq):
        (home / "turn.json").write_bytes(msgspec.json.encode(turn(seq)))
        await inside.sh("memory record < ~/turn.json")

    for first, count in ((0, 300), (300, 3000)):
        (home / "history").write_text("".join(history_of(range(first, count))))
        entries = (f"\n<!-- turn {seq} at {seq}.000 -->\n## Then\n\n{turn(seq).text}\n" for seq in range(first, count))
        (home / "entries").write_text("".join(entries))
        await record(10_000 + count)
        await inside.sh(
            "cd /memory; git fast-import --quiet < ~/history; git reset -q --hard\n"
            "cat ~/entries >> comms/chat/chat-long.md"
        )
        await record(20_000 + count)
        whole[count] = await time_of(server.parts.memory.bundles.rebundle(ada.id))
        before = set(objects.rglob("*.bundle"))
        seconds[count] = min([await time_of(record(30_000 + count + run)) for run in range(3)])
        sent[count] = sum(file.stat().st_size for file in set(objects.rglob("*.bundle")) - before) / 3 / 1000
        assert f"turn {30_002 + count} at" in (await ada.get("/api/v1/memory/note?path=chat-long"))["text"]
    compare(report, "memory: saving a turn, turns", seconds, "s", 1.5)
    compare(report, "memory: stored for a turn, turns", sent, "kB", 1.5)
    compare(report, "memory: the whole bundle in the background, turns", whole, "s", None)


async def test_listing_a_folder(ada, inside, report):
    async def list_all(count):
        query, listed = {"path": str(count), "after": ""}, 0
        while query["after"] is not None:
            page = await ada.get("/api/v1/files", params=query)
            query["after"], listed = page["next"], listed + len(page["entries"])
        assert listed == count

    await ada.get("/api/v1/files")
    seconds = {}
    for count in (5000, 50_000):
        await inside.sh(f"mkdir ~/{count}; cd ~/{count}; seq -f file-%g.txt {count} | xargs touch")
        seconds[count] = min([await cpu_of(list_all(count)) for _ in range(2)])
    compare(report, "files: CPU of listing a folder, files", seconds, "s", 12)


async def test_listing_conversations(server, ada, report):
    seconds, sizes = {}, {}

    async def first_page():
        async with ada.raw("GET", "/api/v1/conversations?limit=50") as response:
            sizes[count] = len(await response.read()) / 1000

    for first, count in ((0, 1000), (1000, 10_000)):
        seed = await ada.post("/api/v1/conversations", {"title": "A title of the usual length"})
        await server.parts.db.run(partial(copy_conversation, seed["id"], count - first - 1))
        started = time.process_time()
        for _ in range(20):
            await first_page()
        seconds[count] = (time.process_time() - started) / 20 * 1000
    compare(report, "conversations: a page of 50, of", sizes, "kB", 1.1)
    compare(report, "conversations: CPU of a page, of", seconds, "ms", 3)


def copy_conversation(seed_id, times, session):
    row = session.execute(select(ConversationRow.__table__).filter_by(id=seed_id)).mappings().one()
    copies = [{**row, "key": new_id(), "id": new_id(), "updated_at": row["updated_at"] + n} for n in range(times)]
    session.connection().execute(insert(ConversationRow), copies)


async def test_importing_logins_of_one_name(server, report):
    other, seconds = await server.user(), {}

    async def wait_of_other():
        started = time.perf_counter()
        await other.get("/api/v1/conversations")
        return (time.perf_counter() - started) * 1000

    report("vault: another user's longest wait, no import", max([await wait_of_other() for _ in range(50)]), "ms")
    for count in (499, 4990):
        rows = "".join(f"Shop,https://shop.test,u{n},secret-{n}\n" for n in range(count))
        user, started, waits = await server.user(f"user{count}"), time.process_time(), []
        importing = asyncio.create_task(user.post("/api/v1/vault/import", data=f"name,url,username,password\n{rows}"))
        while not importing.done():
            waits.append(await wait_of_other())
            await asyncio.wait([importing], timeout=0.02)
        assert importing.result()["added"] == count
        seconds[count] = time.process_time() - started
        report(f"vault: another user's longest wait, {count:,} logins", max(waits), "ms", at_most=250)
    compare(report, "vault: CPU of an import, logins", seconds, "s", 12)


async def test_backing_up(server, inside, tmp_path, report):
    """Half of each file is random, and half is text."""
    await inside.sh("true")
    disk, file, seconds = (await inside.machine()).record.folder / "files", tmp_path / "backup", {}
    recipient = str(pyrage.x25519.Identity.generate().to_public())
    for first, size in ((0, 100), (100, 1000)):
        for number in range(first, size, 10):
            (disk / f"home/{number}").write_bytes(os.urandom(5_000_000) + os.urandom(2_500_000).hex().encode())
        tar = await cpu_of(
            asyncio.to_thread(subprocess.run, ["tar", "--zstd", "-cf", file, "-C", disk, "."], check=True)
        )
        file.unlink()
        seconds[size] = await cpu_of(back_up(server, file))
        file.unlink()
        encrypted = await cpu_of(back_up(server, file, recipient))
        file.unlink()
        report(f"backup: CPU / that of tar --zstd, {size:,} MB", seconds[size] / tar, "x", at_most=1.5)
        report(f"backup: CPU encrypted / that of tar --zstd, {size:,} MB", encrypted / tar, "x")
    compare(report, "backup: CPU, MB", seconds, "s", 12)
    for number in range(0, 1000, 10):
        (disk / f"home/{number}").unlink()


async def test_four_backups_in_the_state_folder(server, ada, report):
    state = server.parts.settings.state_dir
    for size in (5, 50):
        (state / "data").write_bytes(os.urandom(size * 1_000_000))
        files = [state / f"{size}-{number}.backup" for number in range(4)]
        for file in files:
            await back_up(server, file)
        report(
            f"backup: fourth / first, {size} MB", files[3].stat().st_size / files[0].stat().st_size, "x", at_most=1.01
        )
