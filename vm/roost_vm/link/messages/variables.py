"""The user's plain environment variables. The host stores them."""

from roost_vm.link import Request


class SetVariables(Request, tag="variables.set"):
    """On each link, and after each change. An object with all of them follows, and an empty reply says they are set."""
