"""The `tools` command: a command line goes to the host, which does all the rest."""

from typing import Annotated, Literal, TypeAlias

import msgspec
from msgspec import Meta, Struct

from roost_vm.errors import RoostError
from roost_vm.link import Request

MAX_COMMAND_BYTES = 2 * 1024 * 1024

CallId: TypeAlias = Annotated[str, Meta(pattern=r"^[0-9a-f]{16}\Z")]


class RunTool(Request, tag="tools.run"):
    """The guest sends `Command`. The host sends `Accepted` if that starts a call, any `Remark`s, then `Exit`.

    A call outlives the stream. If the link is lost, the guest asks again with the same id and joins the call; it
    closes the stream only when nobody wants the answer any more.
    """

    call_id: CallId
    accepted: bool = False
    """The host has accepted this call before, so it must not start it anew."""


class Command(Struct, frozen=True):
    argv: Annotated[list[str], Meta(max_length=1000)]
    role: Literal["main", "task"] = "main"
    conversation_id: Annotated[str, Meta(pattern=r"^[A-Za-z0-9_-]{1,64}\Z")] | None = None
    directory: Annotated[str, Meta(max_length=4096)] = "~"
    stdin: str = ""


class Accepted(Struct, tag="accepted"):
    call_id: CallId
    """The id to use from now on. It differs if the command joined an earlier call."""


class Remark(Struct, tag="remark"):
    text: str


class Exit(Struct, tag="exit"):
    status: int
    stdout: str = ""
    stderr: str = ""

    @classmethod
    def failure(cls, error: RoostError) -> "Exit":
        body = msgspec.json.encode({"error": {"code": error.code, "message": str(error)}})
        return cls(2 if error.code == "usage" else 1, stderr=msgspec.json.format(body, indent=0).decode() + "\n")


Answer: TypeAlias = Accepted | Remark | Exit
