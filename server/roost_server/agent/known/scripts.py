"""The shell scripts that install, start and sign in a known agent in a machine. No I/O."""

import hashlib
import json
import shlex
from collections.abc import Iterable, Mapping
from string import Template

from roost_server.conversations.known_agents import KnownAgent, Variables
from roost_vm.image.newer import PREFIX

FOLDER = ".local/share/roost/agents"
"""Below the home folder."""
STEP = "roost-step: "
"""Starts a line that says how far an installation is."""


def _opening(agent: KnownAgent) -> str:
    """The user's own Node may be an old one that a project needs."""
    return f"""set -e
dir=~/{FOLDER}/{agent.name}
node={PREFIX}/bin/node
[ -x "$node" ] || node=node
"""


def _recipe(agent: KnownAgent) -> str:
    return hashlib.sha256(repr((agent.packages, agent.after_install)).encode()).hexdigest()


def _is_installed(agent: KnownAgent) -> str:
    return f"grep -qsxF {_recipe(agent)} ~/{FOLDER}/{agent.name}/installed"


def _is_signed_in(agent: KnownAgent) -> str:
    return f"grep -qsF {shlex.quote(agent.login.mark)} ~/{agent.login.file}"


def looking(agents: Iterable[KnownAgent]) -> str:
    """Prints `NAME:installed` and `NAME:signed-in` where that is so. Nothing of a login leaves the machine."""
    tests = (("installed", _is_installed), ("signed-in", _is_signed_in))
    return "".join(f"! {test(each)} || echo {each.name}:{word}\n" for each in agents for word, test in tests)


def installing(agent: KnownAgent) -> str:
    """What was there stays until the new one is whole. An installation that was cut short is cleared by the next."""
    packages = " ".join(agent.packages)
    return f"""{_opening(agent)}
{_is_installed(agent)} && exit
[ "$node" = node ] || PATH=${{node%/*}}:$PATH
if ! command -v npm > /dev/null || [ "$("$node" -p 'parseInt(process.versions.node)')" -lt {agent.least_node} ]; then
    echo "It needs npm and Node {agent.least_node} or later. The server's operator gets both with make install." >&2
    exit 1
fi
draft=$dir.draft
trap 'rm -rf "$draft"' EXIT
rm -rf "$draft" && mkdir -p "$draft" && cd "$draft"
echo "{STEP}Downloading"
npm install --prefix . --cache .cache --ignore-scripts --include=optional --no-audit --no-fund --no-update-notifier \\
    --logs-max 0 --loglevel http {packages}
echo "{STEP}Checking"
rm -rf .cache
{agent.after_install}
(dir=$draft; {agent.before_start.strip() or ":"}
{agent.program} {agent.check}) > /dev/null
echo {_recipe(agent)} > installed
sync -f .
rm -rf "$dir" && mv "$draft" "$dir"
"""


def removing(agent: KnownAgent) -> str:
    return f"rm -rf ~/{FOLDER}/{agent.name} ~/{FOLDER}/{agent.name}.draft"


def starting(agent: KnownAgent) -> list[str]:
    script = f'{_opening(agent)}{agent.before_start}\n{agent.before_chat}\nexec {agent.program} "$@"'
    return ["/bin/sh", "-c", script, agent.name, *agent.arguments]


def signing_in(agent: KnownAgent) -> str:
    """For a terminal. It is the vendor's own flow, in the vendor's own program."""
    return f"""{_by_hand(agent)}
echo {shlex.quote(agent.login.advice)}
{agent.login.sign_in} || :
{_is_signed_in(agent)} || {{ echo "{agent.title} is not signed in."; exit 1; }}
echo "{agent.title} is signed in."
"""


def signing_out(agent: KnownAgent) -> str:
    return f"""if {_is_installed(agent)}; then (
{_by_hand(agent)}
{agent.login.sign_out}
) fi
! {_is_signed_in(agent)} || rm ~/{agent.login.file}
"""


def _by_hand(agent: KnownAgent) -> str:
    lines = (
        f"unset {name}" if value is None else f"export {name}={shlex.quote(value)}"
        for name, value in environment(agent).items()
    )
    return "\n".join([_opening(agent), *lines, agent.before_start, f'agent() {{ {agent.program} "$@"; }}'])


def environment(agent: KnownAgent, extra: Variables | None = None, **values: str) -> dict[str, str | None]:
    """The agent's variables and the `extra` ones, filled in with `values`. One that comes out empty is left out."""
    joined: Variables = dict.fromkeys(agent.overriding) | agent.variables
    for name, value in (extra or {}).items():
        joined[name] = joined.get(name, {}) | value if isinstance(value, dict) else value
    filled = {name: _filled(value, values) for name, value in joined.items()}
    return {name: value for name, value in filled.items() if value != ""}


def _filled(value: object, values: Mapping[str, str]) -> str | None:
    if value is None:
        return None
    if isinstance(value, str):
        return Template(value).substitute(values)
    return Template(json.dumps(value)).substitute({name: json.dumps(each)[1:-1] for name, each in values.items()})
