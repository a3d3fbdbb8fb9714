"""`roost off`: end the programs of every machine on this host."""

import click

from roost_server.cli.operator import Operator, as_operator, server_link
from roost_server.cli.options import confirm, yes_option
from roost_server.control import TurnMachinesOff


def turn_machines_off() -> None:
    async def work(operator: Operator) -> None:
        async with server_link(operator.settings) as link:
            count = await link.call(TurnMachinesOff(), int)
        await operator.record("machines.turned_off", str(count))
        click.echo(f"Turned off {count} machine{'s' * (count != 1)}.")

    as_operator(work)


@click.command()
@yes_option
def off(yes: bool) -> None:
    """Turn off every machine that runs or is frozen, such as the sandboxes that a stopped server left."""
    confirm(yes, "This ends the programs of every user. Their files stay.")
    turn_machines_off()
