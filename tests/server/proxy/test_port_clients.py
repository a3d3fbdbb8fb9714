"""Real clients in a machine, and real servers on other ports than 443."""

import subprocess

import pytest
from aiohttp.test_utils import RawTestServer
from yarl import URL

from tests.support.clients.egress import Inside
from tests.support.stand_ins.registries import apt_archive

pytestmark = [pytest.mark.e2e, pytest.mark.slow]

SSH = "export GIT_SSH_COMMAND='ssh -F none -i ~/key -o StrictHostKeyChecking=accept-new'"
APT = """
    mkdir -p apt/lists/partial; echo 'deb [trusted=yes] http://apt.test /' > apt/sources.list
    touch apt/status; export APT_CONFIG=$PWD/apt/config
    echo "Dir::Etc \\"$PWD/apt\\"; Dir::State \\"$PWD/apt\\"; Dir::Cache \\"$PWD/apt\\";" > $APT_CONFIG
    apt-get update -qq --error-on=any && apt-get download -qq greeting
    dpkg-deb --fsys-tarfile greeting_*.deb | tar -xO ./greeting"""


@pytest.fixture
async def archive(tmp_path):
    async with RawTestServer(apt_archive(tmp_path)) as site:
        yield site.port


async def test_git_psql_redis_and_apt_are_told_why_not_and_then_pass(
    start_server, upstreams, git_over_ssh, postgres, redis, archive
):
    database = URL(postgres)
    ports = {"github.com:22": git_over_ssh.port, "db.test:5432": database.port, "cache.test:6379": redis}
    for name, port in (ports | {"apt.test:80": archive}).items():
        upstreams.name(name, port)
    server = await start_server(**upstreams.settings)
    inside = Inside(server, ada := await server.user("ada"))
    subprocess.run(["git", "init", "-q", "--bare", git_over_ssh.folder / "app.git"], check=True)
    await inside.sh("umask 077; cat > key", git_over_ssh.key)
    clone = f"{SSH}; git clone -q {git_over_ssh.user}@github.com:app.git"
    psql = f"/usr/lib/postgresql/*/bin/psql {database.with_host('db.test').with_port(None)} -XAtc 'select 6 * 7'"
    redis_cli = "redis-cli -h cache.test incrby visits 5"
    remote = "git ls-remote --get-url git@github.com:ada/app"

    await ada.put("/api/v1/egress/policy", {"mode": "allowlist"})
    assert await inside.sh(remote) == "https://github.com/ada/app\n"
    for name, script in zip([*ports, "apt.test:80"], (clone, psql, redis_cli, APT), strict=True):
        refused = await inside.run(script)
        assert f"`roost egress allow {name}`" in refused.out + refused.err

    await ada.put("/api/v1/egress/policy", {"mode": "open"})
    allowed = await server.cli("egress", "allow", "*:22", "db.test:5432", "cache.test:6379", user=ada)
    assert "allow *:22 db.test:5432 cache.test:6379" in allowed.stdout
    assert await inside.sh(remote) == "git@github.com:ada/app\n"
    await inside.sh(f"""{clone}; cd app; git switch -qc mend
        git -c user.name=Ada -c user.email=ada@example.com commit -q --allow-empty -m Mend; git push -q origin mend""")
    pushed = ["git", "-C", git_over_ssh.folder / "app.git", "log", "--format=%s", "mend"]
    assert subprocess.check_output(pushed) == b"Mend\n"
    assert [await inside.sh(script) for script in (psql, redis_cli, APT)] == ["42\n", "5\n", "hello from apt\n"]
    assert "tunnelled  db.test:5432" in (await server.cli("egress", "log", user=ada)).stdout
