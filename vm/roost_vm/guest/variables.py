"""Puts the user's plain variables into the environment of the programs that start from now on."""

from roost_vm.guest.guest import Guest
from roost_vm.link import Stream
from roost_vm.link.messages.variables import SetVariables


def install(guest: Guest) -> None:
    guest.services.stream(SetVariables, Overlay(guest.space.environment).serve)


class Overlay:
    """A variable that is taken away uncovers the machine's own value, as of `LANG`."""

    def __init__(self, environment: dict[str, str]) -> None:
        self._environment = environment
        self._laid: dict[str, str] = {}
        self._covered: dict[str, str] = {}

    async def serve(self, _: SetVariables, stream: Stream) -> None:
        variables: dict[str, str] | None = await stream.receive(dict[str, str])
        if variables is not None:
            self._lay(variables)
            await stream.send(None)

    def _lay(self, variables: dict[str, str]) -> None:
        environment = self._environment
        for name, value in self._laid.items():
            if environment.get(name) == value:  # Otherwise a secret's placeholder has taken the name since.
                del environment[name]
                if name in self._covered:
                    environment[name] = self._covered[name]
        self._laid, self._covered = variables, {name: environment[name] for name in variables if name in environment}
        environment.update(variables)
