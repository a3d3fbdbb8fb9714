"""Backing up as `roost backup` does, without starting that program."""

from roost_server.control import Backup, control_link


async def back_up(server, file, *recipients):
    async with control_link(server.parts.settings.state_dir) as link:
        with link.open(Backup(str(file), list(recipients))) as stream:
            while await stream.receive(object) is not None:
                pass
