"""Keeps secrets out of whatever an action returns, logs or files."""

from collections.abc import Awaitable, Callable
from typing import Any

import msgspec

Hide = Callable[[str], str]
Mask = Callable[[str], Awaitable[Hide]]
"""Takes a user's id, and gives the function that hides that user's secrets in a text."""


class Masks:
    def __init__(self) -> None:
        self._masks: list[Mask] = []

    def add(self, mask: Mask) -> None:
        self._masks.append(mask)

    async def apply(self, user_id: str, value: object) -> Any:
        """`value` as plain JSON data, with every mask applied to each of its strings."""
        plain = msgspec.to_builtins(value)
        for mask in self._masks:
            plain = hidden(plain, await mask(user_id))
        return plain


def hidden(value: object, hide: Hide) -> Any:
    if isinstance(value, str):
        return hide(value)
    if isinstance(value, dict):
        return {hidden(key, hide): hidden(each, hide) for key, each in value.items()}
    if isinstance(value, list | tuple):
        return [hidden(each, hide) for each in value]
    return value
