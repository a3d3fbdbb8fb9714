"""A made-up row for the table of known agents. It installs the package `greeting`, and runs the scripted agent."""

import dataclasses

from roost_server.conversations import known_agents
from tests.support.stand_ins.acp_agent import START

LOG_IN = """mkdir -p ~/.claude && echo '{"claudeAiOauth": {}}' > ~/.claude/.credentials.json"""
TINY = dataclasses.replace(
    known_agents.CLAUDE,
    name="tiny",
    title="Tiny",
    packages=("greeting@1.0.0",),
    least_node=18,
    asking_mode="",
    after_install=f"cat > start <<'END'\n[ \"$1\" != --cli ] || exec greeting\n{START}\nEND",
    before_start="PATH=$dir/node_modules/.bin:$PATH",
    program='sh "$dir/start"',
    login=dataclasses.replace(
        known_agents.CLAUDE.login, sign_in=f"read -r code; [ $code = right ] && {LOG_IN}", sign_out=":"
    ),
)
