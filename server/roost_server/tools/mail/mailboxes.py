"""Each user's mail account."""

from collections.abc import Callable

from roost_server.tools.mail.letters import Letter
from roost_vm.errors import UnavailableError


class Mailboxes:
    async def newest(self, user_id: str, sender: Callable[[str], bool], since: float = 0) -> Letter | None:
        """The newest mail in the inbox that arrived at or after `since`, from an address that `sender` accepts."""
        raise UnavailableError("No mail account is set up. The user can add one in the app, under Settings, Mail.")
