"""A real PostgreSQL on loopback."""

import os
import pwd
import shutil
import signal
import subprocess
import tempfile
import time
import uuid
from pathlib import Path

import pytest

from tests.support.common.server import free_port


def _program(name):
    found = sorted(Path("/usr/lib/postgresql").glob(f"*/bin/{name}")) or [shutil.which(name)]
    return found[-1] or pytest.skip("PostgreSQL is not installed: apt install postgresql")


def _connect(url):
    import psycopg

    return psycopg.connect(url, autocommit=True)


def _answers(url):
    import psycopg

    try:
        _connect(url).close()
    except psycopg.OperationalError:
        return False
    return True


@pytest.fixture(scope="session")
def _postgres_url():
    initdb, postgres, port, user = _program("initdb"), _program("postgres"), free_port(), {}
    # Not under pytest's own folder, which PostgreSQL's user may not enter.
    with tempfile.TemporaryDirectory(prefix="roost-postgres-") as folder:
        if os.geteuid() == 0:  # It refuses to run as root.
            account = pwd.getpwnam("postgres")
            user = {"user": account.pw_uid, "group": account.pw_gid, "extra_groups": []}
            os.chown(folder, account.pw_uid, account.pw_gid)
        options = {"cwd": folder, "env": {}, "stdout": subprocess.DEVNULL, **user}
        new = ["--username=roost", "--auth=trust", "--encoding=UTF8", "--locale=C.UTF-8", "--no-sync", "data"]
        subprocess.run([initdb, *new], check=True, **options)
        where = ["-h", "127.0.0.1", "-p", str(port), "-k", ""]
        with subprocess.Popen([postgres, "-D", "data", "-F", *where], **options) as process:
            try:
                url = f"postgresql://roost@127.0.0.1:{port}"
                while not _answers(f"{url}/postgres"):
                    assert process.poll() is None, "PostgreSQL did not start"
                    time.sleep(0.1)
                yield url
            finally:
                process.send_signal(signal.SIGINT)


@pytest.fixture
def postgres(_postgres_url):
    """The URL of a new, empty database."""
    name = f"roost_{uuid.uuid4().hex}"
    with _connect(f"{_postgres_url}/postgres") as connection:
        connection.execute(f"CREATE DATABASE {name}")
    return f"{_postgres_url}/{name}"
