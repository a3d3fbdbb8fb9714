"""The flags that say how the server runs, which `up`, `doctor` and `service install` share."""

from collections.abc import Callable, Mapping

import click

OPTIONS = (
    click.option("--driver", help="firecracker (the default with KVM), qemu, container, sandbox, e2b or nomad."),
    click.option("--listen", metavar="HOST:PORT", help="The default is 127.0.0.1:7700, or :443 with --domain."),
    click.option("--public-url", metavar="URL", help="The address that phones use, if a proxy is in front."),
    click.option("--domain", metavar="NAME", help="Serve HTTPS at this name, with certificates from Let's Encrypt."),
    click.option("--tailscale", is_flag=True, default=None, help="Serve HTTPS on this host's tailnet."),
    click.option("--tls-cert", metavar="FILE", help="Serve HTTPS with this certificate chain."),
    click.option("--tls-key", metavar="FILE", help="The certificate's key, if it is in a file of its own."),
    click.option("--standby", is_flag=True, default=None, help="Wait, and take over when the active gateway stops."),
)


def serving_options(command: Callable[..., None]) -> Callable[..., None]:
    """Each flag is passed under its setting's name, as None if it was not given."""
    for option in reversed(OPTIONS):
        command = option(command)
    return command


def as_arguments(flags: Mapping[str, object]) -> list[str]:
    given = {f"--{name.replace('_', '-')}": value for name, value in flags.items() if value}
    return [flag if value is True else f"{flag}={value}" for flag, value in given.items()]
