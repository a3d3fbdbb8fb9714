"""The bodies of the preview routes."""

from typing import Annotated

from msgspec import Meta, Struct

from roost_vm.link.messages.ports import ListeningPort, Port


class PortList(Struct):
    ports: list[ListeningPort]


class OpenPreview(Struct):
    port: Port
    path: Annotated[str, Meta(max_length=2048)] = "/"


class PreviewLink(Struct):
    url: str  # Good once. It sets the preview's cookie and goes on to `path`.
    origin: str
