"""Which contact addresses push services accept from a sender."""

import re

from roost_server.egress.names import is_address

PRIVATE_SUFFIXES = ("localhost", "local", "internal", "lan", "home.arpa", "invalid", "test")


def contact_problem(contact: str) -> str | None:
    """Why push services would refuse this as the sender's contact. Apple's is the strictest."""
    if mail := re.fullmatch(r"mailto:[^\s@<>]+@([^\s@<>]+)", contact):
        host = mail[1]
    elif site := re.fullmatch(r"https://([^\s/:]+)(:\d+)?(/\S*)?", contact):
        host = site[1]
    else:
        return f"{contact!r} is neither a mailto: address nor an https: URL"
    if "." not in host or is_address(host) or f".{host.lower()}".endswith(tuple(f".{s}" for s in PRIVATE_SUFFIXES)):
        return f"Apple's push service refuses {contact!r}, because {host} is not a public domain"
    return None
