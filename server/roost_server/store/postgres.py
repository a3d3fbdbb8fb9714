"""Connecting to PostgreSQL, so that it takes the same text as SQLite does.

PostgreSQL refuses NUL in text, and users and guests can put one anywhere. It is stored as U+FDD0 and `0`. That
character, which Unicode sets aside for a program's own use, is stored as itself and `1`.
"""

from typing import Any

import psycopg
from psycopg.abc import Buffer
from psycopg.types.string import StrDumperUnknown, TextLoader
from sqlalchemy import URL, Engine, create_engine, event

CONNECT_SECONDS = 10
ESCAPE = "\ufdd0"


class _Escaping(StrDumperUnknown):
    def dump(self, obj: str) -> Buffer | None:
        return super().dump(obj.replace(ESCAPE, f"{ESCAPE}1").replace("\0", f"{ESCAPE}0"))


class _Unescaping(TextLoader):
    def load(self, data: Buffer) -> str:
        return str(data, "utf-8").replace(f"{ESCAPE}0", "\0").replace(f"{ESCAPE}1", ESCAPE)


def postgres_engine(url: URL) -> Engine:
    options = {"connect_timeout": str(CONNECT_SECONDS), **url.query, "client_encoding": "utf8"}
    url = url.set(drivername="postgresql+psycopg", query=options)
    engine = create_engine(url, pool_pre_ping=True, hide_parameters=True)
    event.listen(engine, "connect", _adapt)
    return engine


def _adapt(connection: psycopg.Connection[Any], _: object) -> None:
    connection.adapters.register_dumper(str, _Escaping)
    connection.adapters.register_loader("text", _Unescaping)
