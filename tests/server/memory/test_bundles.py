"""What the store accepts as a vault, and what a crash at any step of a push leaves in it."""

import io
import os
import subprocess
import sys
import time
from pathlib import Path

import pytest
from botocore.exceptions import ClientError

from roost_server.memory.bundles import BRANCH, LOCK, Bundles, user_shelf
from roost_server.store.folder import FolderStore
from roost_server.store.s3 import CREDENTIAL_SECONDS, S3Store
from roost_server.store.settings import StoreSettings
from roost_vm.errors import ConflictError, RoostError, UnavailableError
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
    git(tmp_path, "init", "--quiet", "--initial-branch=main", "vault")

    def commit(text):
        (tmp_path / "vault/note.md").write_text(text)
        git(tmp_path / "vault", "add", "--all")
        git(tmp_path / "vault", "commit", "--message", text)
        git(tmp_path / "vault", "bundle", "create", "../bundle", "main")
        return git(tmp_path / "vault", "rev-parse", "HEAD").strip(), (tmp_path / "bundle").read_bytes()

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
    git(tmp_path / "vault", "bundle", "create", "../thin", "main~1..main")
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
        self.real, self.writes = user_shelf(store, "ada"), writes

    def under(self, _):
        return self

    def __getattr__(self, name):
        if name in ("put", "delete"):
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
    assert {entry.key for entry in user_shelf(store, "ada").entries()} == {"memory/HEAD", f"{BRANCH}{third[0]}.bundle"}


async def test_another_programs_lock_is_obeyed_until_it_is_stale(store, commit, tmp_path, monkeypatch):
    bundles, first = Bundles(store, tmp_path, "server"), commit("one")
    user_shelf(store, "ada").put(LOCK, io.BytesIO())
    with pytest.raises(UnavailableError, match="Another program"):
        await save(bundles, *first)
    monkeypatch.setattr("roost_server.memory.bundles.LOCK_SECONDS", -5)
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
    aws = {"AWS_ACCESS_KEY_ID": KEY, "AWS_SECRET_ACCESS_KEY": SECRET, "AWS_ENDPOINT_URL": minio.url}
    path = f"{Path(sys.executable).parent}:{os.environ['PATH']}"
    environment = os.environ | aws | {"AWS_DEFAULT_REGION": "us-east-1", "PATH": path}
    clone = ["git", "clone", f"s3://{minio.bucket}/roost/users/ada/memory", "clone"]
    subprocess.run(clone, cwd=tmp_path, env=environment, check=True)
    assert git(tmp_path / "clone", "log", "--format=%s").split() == ["two", "one"]
    git(tmp_path / "clone", "commit", "--allow-empty", "--message", "three")
    subprocess.run(["git", "push"], cwd=tmp_path / "clone", env=environment, check=True)
    assert await bundles.head("ada") == git(tmp_path / "clone", "rev-parse", "HEAD").strip()
