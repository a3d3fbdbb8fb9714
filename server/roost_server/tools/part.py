"""Puts the tool bridge together."""

from dataclasses import dataclass

from roost_server.core import Core
from roost_server.tools.actions import Namespace
from roost_server.tools.catalog import Catalog
from roost_server.tools.mail.mailboxes import Mailboxes
from roost_server.tools.masking import Masks


@dataclass(frozen=True)
class Tools:
    catalog: Catalog
    masks: Masks
    mail: Mailboxes

    def add(self, namespace: Namespace) -> None:
        self.catalog.add(namespace)


async def build(core: Core) -> Tools:
    return Tools(Catalog(), Masks(), Mailboxes())
