"""Options that several client commands take."""

import click

machine_option = click.option("--machine", metavar="NAME", help="One that you added. The default is your own.")
json_option = click.option("--json", "as_json", is_flag=True, help="Print everything, as JSON.")
