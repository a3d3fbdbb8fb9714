"""Where the SSH front door listens."""

import msgspec

from roost_server.http.settings import split_address

DEFAULT_PORT = 7722


class SshSettings(msgspec.Struct, frozen=True):
    ssh_listen: str | None = None
    """HOST:PORT of the SSH front door, or `off`, which leaves `roost ssh-config`. By default, port 7722 of the
    gateway's address."""

    def __post_init__(self) -> None:
        if self.ssh_listen and self.ssh_listen != "off":
            split_address("ssh_listen", self.ssh_listen)
