"""The two services of a guest that was booted with a placeholder for its disk, to be saved as a template."""

from roost_vm.link.services import Request


class Warm(Request, tag="template.warm"):
    """Load what machines will need, and get ready to be saved."""


class TakeDisk(Request, tag="template.take_disk"):
    """Become one machine. The reply comes once the real disk shows, and before it is mounted, which may take long."""

    time: float
    entropy: bytes
