"""What the store accepts as memory, and what a crash at any step of a push leaves in it."""

import io
import os
import subprocess
import sys
import tempfile
import time
from itertools import pairwise
from pathlib import Path

import pytest
from botocore.exceptions import ClientError

from roost_server.memory.bundles import Bundles, user_objects
from roost_server.memory.layout import BRANCH, CHANGES, LOCK
from roost_server.store.folder import FolderStore
from roost_server.store.s3 import CREDENTIAL_SECONDS, S3Store
from roost_server.store.settings import StoreSettings
from roost_vm.errors import ConflictError, RoostError, TooLargeError, UnavailableError
from roost_vm.link.messages.memory import bundle_header
from tests.support.clients.memory import git
from tests.support.real.minio import KEY, SECRET, s3_client


@pytest.fixture(params=["folder", pytest.param("minio", marks=pytest.mark.slow)])
def store(request, tmp_path):
    if request.param == "folder":
        return FolderStore(tmp_path / "objects")
    return S3Store(StoreSettings(**request.getfixturevalue("minio").settings))


@pytest.fixture
def commit(tmp_path):
    """Each call adds a commit, and returns its id with a bundle of the whole history."""
    git(tmp_path, "init", "--quiet", "--initial-branch=main", "memory")

    def commit(text):
        (tmp_path / "memory/note.md").write_text(text)
        git(tmp_path / "memory", "add", "--all")
        git(tmp_path / "memory", "commit", "--message", text)
        git(tmp_path / "memory", "bundle", "create", "../bundle", "main")
        return git(tmp_path / "memory", "rev-parse", "HEAD").strip(), (tmp_path / "bundle").read_bytes()

    return commit


async def save(bundles, head, data, user="ada"):
    with bundles.spool() as file:
        file.write(data)
        await bundles.save(user, head, file)


async def saved(bundles):
    await bundles.download("ada", data := io.BytesIO())
    return await bundles.head("ada"), data.getvalue()


async def test_a_bad_bundle_never_replaces_a_good_one(store, commit, tmp_path):
    bundles = Bundles(store, tmp_path, "server")
    older, good, (head, data) = commit("one"), commit("two"), commit("three")
    await save(bundles, *good)
    git(tmp_path / "memory", "bundle", "create", "../thin", "main~1..main")
    thin = (tmp_path / "thin").read_bytes()
    for bad in (
        b"not a bundle",
        data[:-30],
        data[:200] + bytes([data[200] ^ 1]) + data[201:],
        thin,
        data[: data.index(b"PACK")] + thin[thin.index(b"PACK") :],
        good[1].replace(good[0].encode(), head.encode()),
    ):
        with pytest.raises(RoostError, match="not saved"):
            await save(bundles, head, bad)
    with pytest.raises(ConflictError):
        await save(bundles, *older)
    assert await saved(bundles) == good


class Crashing:
    """A store whose process dies after so many writes: nothing later reaches it."""

    def __init__(self, store, writes):
        self.real, self.writes = user_objects(store, "ada"), writes

    def under(self, _):
        return self

    def __getattr__(self, name):
        if name in ("put", "delete", "clear"):
            self.writes -= 1
        if self.writes < 0:
            raise ProcessLookupError
        return getattr(self.real, name)


@pytest.mark.parametrize("writes", range(5))
async def test_a_crash_at_any_step_keeps_what_was_saved_and_the_next_push_works(store, commit, tmp_path, writes):
    first, second, third = commit("one"), commit("two"), commit("three")
    await save(Bundles(store, tmp_path, "server"), *first)
    with pytest.raises(ProcessLookupError):
        await save(Bundles(Crashing(store, writes), tmp_path, "server"), *second)
    restarted = Bundles(store, tmp_path, "server")
    assert await saved(restarted) == (second if writes >= 3 else first)
    await save(restarted, *third)
    assert {entry.key for entry in user_objects(store, "ada").entries()} == {
        "memory/HEAD",
        f"{BRANCH}{third[0]}.bundle",
    }


def change(folder, base, head, wanted=None):
    """A bundle of what follows `base`, or one that says so and has the objects of `wanted`."""
    command = ["git", "pack-objects", "--revs", "--thin", "--stdout", "-q"]
    given = (wanted or f"{head}\n^{base}\n").encode()
    pack = subprocess.run(command, cwd=folder / "memory", input=given, capture_output=True, check=True).stdout
    return bundle_header(head, base) + pack


async def add(bundles, folder, base, head, data=None):
    with bundles.spool() as file:
        file.write(data or change(folder, base, head))
        return await bundles.add("ada", base, head, file, 1)


async def cloned(bundles, folder):
    """A clone of all that is saved."""
    place = Path(tempfile.mkdtemp(dir=folder))
    (place / "bundle").write_bytes((await saved(bundles))[1])
    git(place, "clone", "--quiet", "--branch=main", "bundle", "clone")
    return place / "clone"


def keys(store):
    return {entry.key for entry in user_objects(store, "ada").entries()}


@pytest.fixture
async def chain(store, commit, tmp_path):
    """A whole bundle and two changes are saved. Gives the bundles, and the three heads."""
    bundles, commits = Bundles(store, tmp_path, "server"), [commit(text) for text in ("one", "two", "three")]
    heads = [head for head, _ in commits]
    await save(bundles, *commits[0])
    for base, head in pairwise(heads):
        await add(bundles, tmp_path, base, head)
    return bundles, heads


async def test_a_change_that_comes_twice_is_stored_once(store, chain, tmp_path):
    bundles, (_, base, head) = chain
    before = keys(store)
    await add(bundles, tmp_path, base, head)
    assert keys(store) == before


async def test_a_change_that_is_damaged_incomplete_or_late_is_refused(store, chain, commit, tmp_path):
    bundles, (first, _, base) = chain
    skipped, head = commit("four")[0], commit("five")[0]
    good, before = change(tmp_path, base, head), keys(store)
    for bad in (good[:-30], change(tmp_path, base, head, f"{head}\n^{skipped}\n"), change(tmp_path, first, head)):
        with pytest.raises(RoostError, match="not saved"):
            await add(bundles, tmp_path, base, head, bad)
    with pytest.raises(ConflictError):
        await add(bundles, tmp_path, first, head)
    with pytest.raises(ConflictError):  # Its objects are known, but were never stored, and must not count later.
        await add(bundles, tmp_path, base, first, change(tmp_path, base, first, f"{skipped}\n"))
    with pytest.raises(RoostError, match="not saved"):
        await add(bundles, tmp_path, base, head, change(tmp_path, base, head, f"{head}\n^{skipped}\n"))
    assert keys(store) == before
    await add(bundles, tmp_path, base, head)
    clone = await cloned(Bundles(store, tmp_path, "server"), tmp_path)
    assert git(clone, "log", "--format=%s").split() == ["five", "four", "three", "two", "one"]


@pytest.mark.parametrize("writes", range(6))
async def test_a_crash_while_the_whole_bundle_is_made_loses_no_change(store, chain, commit, tmp_path, writes):
    head = chain[1][-1]
    with pytest.raises(ProcessLookupError):
        await Bundles(Crashing(store, writes), tmp_path, "server").rebundle("ada")
    restarted = Bundles(store, tmp_path, "server")
    assert await restarted.head("ada") == head
    await add(restarted, tmp_path, head, last := commit("four")[0])
    await restarted.rebundle("ada")
    assert keys(store) == {"memory/HEAD", f"{BRANCH}{last}.bundle"}
    assert git(await cloned(restarted, tmp_path), "log", "--format=%s").split() == ["four", "three", "two", "one"]


async def test_another_programs_push_is_merged_with_the_changes_that_it_did_not_see(store, chain, commit, tmp_path):
    bundles, (first, _, ours) = chain
    git(tmp_path / "memory", "reset", "--hard", first)
    theirs, data = commit("theirs")
    user_objects(store, "ada").put(f"{BRANCH}{theirs}.bundle", io.BytesIO(data))
    user_objects(store, "ada").delete(f"{BRANCH}{first}.bundle")
    clone = await cloned(bundles, tmp_path)
    assert git(clone, "log", "-1", "--format=%P").split() == [ours, theirs]
    assert (clone / "note.md").read_text().split() == ["three", "theirs"]


async def test_a_whole_push_replaces_changes_only_if_it_has_them_or_the_operator_deleted_the_bundle(
    store, chain, commit, tmp_path
):
    bundles, heads = chain
    await save(bundles, *(whole := commit("as a machine of the first release pushes")))
    assert keys(store) == {"memory/HEAD", f"{BRANCH}{whole[0]}.bundle"}
    await add(bundles, tmp_path, whole[0], commit("later")[0])
    with pytest.raises(ConflictError):
        await save(bundles, *whole)
    user_objects(store, "ada").delete(f"{BRANCH}{whole[0]}.bundle")
    git(tmp_path / "memory", "reset", "--hard", heads[0])
    await save(bundles, *(rewritten := commit("rewritten")))
    assert keys(store) == {"memory/HEAD", f"{BRANCH}{rewritten[0]}.bundle"}


async def test_changes_are_few_and_count_against_the_limit(store, chain, tmp_path, monkeypatch):
    bundles, heads = chain
    monkeypatch.setattr("roost_server.memory.bundles.MAX_CHANGES", 2)
    await add(bundles, tmp_path, heads[-1], large := commit_of(tmp_path, os.urandom(600_000)))
    assert len([key for key in keys(store) if key.startswith(CHANGES)]) == 1
    with pytest.raises(TooLargeError, match="limit of 1 MiB"):
        await add(bundles, tmp_path, large, commit_of(tmp_path, os.urandom(600_000)))
    assert await bundles.head("ada") == large


def commit_of(folder, data):
    (folder / "memory/note.md").write_bytes(data)
    git(folder / "memory", "commit", "--all", "--message", "Large")
    return git(folder / "memory", "rev-parse", "HEAD").strip()


async def test_another_programs_lock_is_obeyed_until_it_is_stale(store, commit, tmp_path, monkeypatch):
    bundles, first = Bundles(store, tmp_path, "server"), commit("one")
    user_objects(store, "ada").put(LOCK, io.BytesIO())
    with pytest.raises(UnavailableError, match="Another program"):
        await save(bundles, *first)
    monkeypatch.setattr("roost_server.memory.layout.LOCK_SECONDS", -5)
    await save(bundles, *first)
    assert await saved(bundles) == first


@pytest.mark.slow
async def test_one_users_credentials_reach_no_other_prefix(minio, commit, tmp_path):
    store = S3Store(StoreSettings(**minio.settings))
    for user in ("ada", "adam"):
        await save(Bundles(store, tmp_path, "server"), *commit(user), user=user)
    client = s3_client(minio.url, *store.credentials(store.root_of("users/ada"))[:3])
    bucket, theirs = minio.bucket, "roost/users/adam/memory/HEAD"
    assert client.get_object(Bucket=bucket, Key="roost/users/ada/memory/HEAD")["Body"].read() == b"refs/heads/main"
    for attempt in (
        lambda: client.get_object(Bucket=bucket, Key=theirs),
        lambda: client.put_object(Bucket=bucket, Key=theirs, Body=b""),
        lambda: client.delete_object(Bucket=bucket, Key=theirs),
        lambda: client.list_objects_v2(Bucket=bucket, Prefix="roost/users/adam/"),
        lambda: client.list_objects_v2(Bucket=bucket),
    ):
        with pytest.raises(ClientError, match="AccessDenied"):
            attempt()


@pytest.mark.slow
def test_credentials_are_renewed_before_they_lapse(minio, monkeypatch):
    now, issued = time.time(), []
    store = S3Store(StoreSettings(**minio.settings), lambda: now)
    issue = store.credentials
    monkeypatch.setattr(store, "credentials", lambda root: issued.append(root) or issue(root))
    for wait, count in ((0, 1), (CREDENTIAL_SECONDS / 2, 1), (CREDENTIAL_SECONDS / 2 - 60, 2)):
        now += wait
        assert (store.under("users/ada").entries(), len(issued)) == ([], count)


@pytest.mark.slow
def test_wrong_s3_settings_are_named(minio):
    with pytest.raises(UnavailableError, match=r"S3 refused .*SignatureDoesNotMatch.*s3_\* settings"):
        S3Store(StoreSettings(**minio.settings | {"s3_secret_key": "wrong"})).under("users/ada").entries()


@pytest.mark.slow
async def test_git_remote_s3_clones_what_roost_wrote_and_roost_reads_its_push(minio, commit, tmp_path):
    bundles = Bundles(S3Store(StoreSettings(**minio.settings)), tmp_path, "server")
    for text in ("one", "two"):
        await save(bundles, *commit(text))
    await add(bundles, tmp_path, await bundles.head("ada"), pending := commit("not yet in the whole bundle")[0])
    aws = {"AWS_ACCESS_KEY_ID": KEY, "AWS_SECRET_ACCESS_KEY": SECRET, "AWS_ENDPOINT_URL": minio.url}
    path = f"{Path(sys.executable).parent}:{os.environ['PATH']}"
    environment = os.environ | aws | {"AWS_DEFAULT_REGION": "us-east-1", "PATH": path}
    clone = ["git", "clone", f"s3://{minio.bucket}/roost/users/ada/memory", "clone"]
    subprocess.run(clone, cwd=tmp_path, env=environment, check=True)
    assert git(tmp_path / "clone", "log", "--format=%s").split() == ["two", "one"]
    git(tmp_path / "clone", "commit", "--allow-empty", "--message", "three")
    subprocess.run(["git", "push"], cwd=tmp_path / "clone", env=environment, check=True)
    pushed = git(tmp_path / "clone", "rev-parse", "HEAD").strip()
    assert git(await cloned(bundles, tmp_path), "log", "-1", "--format=%P").split() == [pending, pushed]
