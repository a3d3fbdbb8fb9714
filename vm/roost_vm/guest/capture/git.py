"""The git configuration of a machine, as text: who commits, which placeholder logs in, and HTTPS in place of SSH."""

import shlex

from roost_vm.link.messages.egress import FORGES, Provisions


def configuration(provisions: Provisions, any_port: bool) -> str:
    """It stands at the system's level, so the user's own `git config` wins."""
    lines = ["[include]", "path = /etc/gitconfig", "[user]"]
    if provisions.git_name:
        lines.append(f"name = {_quote(provisions.git_name)}")
    if provisions.git_email:
        lines.append(f"email = {_quote(provisions.git_email)}")
    for login in provisions.git_logins:
        reply = shlex.join([f"username={login.username}", f"password={login.placeholder}"])
        helper = f'!answer() {{ if [ "$1" = get ]; then printf "%s\\n" {reply}; fi; }}; answer'
        lines += [f"[credential {_quote(f'https://{login.host}')}]", f"helper = {_quote(helper)}"]
    for host in dict.fromkeys([*FORGES, *(login.host for login in provisions.git_logins)]):
        if "*" not in host and not (any_port and host in provisions.ssh_hosts):
            lines.append(f"[url {_quote(f'https://{host}/')}]")
            prefixes = (f"git@{host}:", f"ssh://git@{host}/", f"ssh://git@{host}:22/", f"git://{host}/")
            lines += [f"insteadOf = {_quote(prefix)}" for prefix in prefixes]
    return "\n".join(lines) + "\n"


def _quote(text: str) -> str:
    return '"' + text.replace("\\", "\\\\").replace('"', '\\"').replace("\n", "\\n") + '"'
