"""`roost off`: end the programs of every machine on this host."""

import click

from roost_server.cli.operator import OPERATOR, server_link, with_core
from roost_server.cli.options import confirm, yes_option
from roost_server.control import TurnMachinesOff
from roost_server.core import Core


def turn_machines_off() -> None:
    async def work(core: Core) -> None:
        async with server_link(core.settings) as link:
            count = await link.call(TurnMachinesOff(), int)
        await core.audit.record(OPERATOR, "machines.turned_off", str(count))
        click.echo(f"Turned off {count} machine{'s' * (count != 1)}.")

    with_core(work)


@click.command()
@yes_option
def off(yes: bool) -> None:
    """Turn off every machine that runs or is frozen, such as the sandboxes that a stopped server left."""
    confirm(yes, "This ends the programs of every user. Their files stay.")
    turn_machines_off()
