"""Starts a terminal's shell so that SSH_AUTH_SOCK names a forwarded agent only while there is one.

Start-up files run `ssh-agent` if that variable is empty, so it cannot always be set. And a terminal outlives
connections, so setting it at the start is not enough: bash looks again before each prompt and each command.
"""

from roost_vm.guest.space import UserSpace
from roost_vm.link.messages.sockets import terminal_agent_socket

# A cold boot leaves the socket's file with nothing behind it. grep ends with 2 where there is no such table.
_START = """
if [ -S "$ROOST_FORWARDED_AGENT" ]; then
    grep -qsF "$ROOST_FORWARDED_AGENT" /proc/net/unix
    if [ $? = 1 ]; then rm -f "$ROOST_FORWARDED_AGENT"; else export SSH_AUTH_SOCK="$ROOST_FORWARDED_AGENT"; fi
fi
exec "$0" -l
"""

# It acts only when a client comes or goes, so an agent that the user chooses meanwhile stays chosen. It leaves `$?`,
# `$_` and a DEBUG trap of the user's as they are. `trap` would see no such trap from inside a function.
_AT_EACH_PROMPT = """
roost_status=$?
if ! declare -F roost_follow_agent >/dev/null; then
    roost_follow_agent() {
        if [[ -S ${ROOST_FORWARDED_AGENT-} && ! ${roost_own_agent+set} ]]; then
            roost_own_agent=${SSH_AUTH_SOCK-}
            export SSH_AUTH_SOCK=$ROOST_FORWARDED_AGENT
        elif [[ ! -S ${ROOST_FORWARDED_AGENT-} && ${roost_own_agent+set} ]]; then
            [[ ${SSH_AUTH_SOCK-} != "${ROOST_FORWARDED_AGENT-}" ]] || SSH_AUTH_SOCK=${roost_own_agent#"$SSH_AUTH_SOCK"}
            [[ ${SSH_AUTH_SOCK-} ]] || unset SSH_AUTH_SOCK
            unset roost_own_agent
        fi
        return "$1"
    }
    [[ $(trap -p DEBUG) ]] || trap '{ roost_follow_agent 0 "$_"; } 2>/dev/null' DEBUG
fi
roost_follow_agent "$roost_status"
"""
_HOOK = '{ eval "${ROOST_AT_PROMPT-}"; } 2>/dev/null'


def login_shell(space: UserSpace, terminal: str) -> tuple[list[str], dict[str, str]]:
    """Its argv, and what to add to its environment."""
    return ["/bin/sh", "-c", _START, space.shell], {
        "ROOST_FORWARDED_AGENT": terminal_agent_socket(space.home, terminal),
        "ROOST_AT_PROMPT": _AT_EACH_PROMPT,
        "PROMPT_COMMAND": "; ".join(filter(None, (_HOOK, space.environment.get("PROMPT_COMMAND")))),
    }
