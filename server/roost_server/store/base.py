"""The base of every table, and the ids of their rows."""

import secrets
from typing import dataclass_transform

from sqlalchemy import BigInteger, Double, Integer, MetaData, Text
from sqlalchemy.orm import DeclarativeBase, MappedAsDataclass, mapped_column

WHOLE_NUMBER = BigInteger().with_variant(Integer(), "sqlite")
"""64 bits everywhere. SQLite numbers rows itself only under the name INTEGER."""


@dataclass_transform(kw_only_default=True, field_specifiers=(mapped_column,))  # mypy misses an inherited `kw_only`
class Base(MappedAsDataclass, DeclarativeBase, kw_only=True):
    # Migrations can alter only the constraints that have names.
    metadata = MetaData(
        naming_convention={
            "pk": "pk_%(table_name)s",
            "ix": "ix_%(table_name)s_%(column_0_N_name)s",
            "uq": "uq_%(table_name)s_%(column_0_N_name)s",
            "fk": "fk_%(table_name)s_%(column_0_name)s",
        }
    )
    type_annotation_map = {str: Text(), float: Double(), int: WHOLE_NUMBER}


def new_id() -> str:
    """Random, and safe in a path, a URL or a host name."""
    return secrets.token_hex(8)
