"""The agents that roost can install, each as a row of data: how it is installed, started and signed in."""

from dataclasses import dataclass
from typing import Any

from roost_vm.link.messages.providers import TOKEN_VARIABLE, Api

Variables = dict[str, Any]
"""None takes a variable away, and a table becomes JSON. A table that two sets give for one variable is joined."""


@dataclass(frozen=True)
class Login:
    """Its commands are for `sh`, in which `agent` runs the agent's program."""

    account: str
    hosts: tuple[str, ...]
    """Those that give or get the login."""
    file: str
    """Below the home folder."""
    mark: str
    """That file holds a login if it has this text."""
    sign_in: str
    sign_out: str
    advice: str


@dataclass(frozen=True)
class KnownAgent:
    name: str
    title: str
    packages: tuple[str, ...]
    """Of npm, at the versions that the tests run. None of their scripts is run."""
    program: str
    """For `sh`: `$dir` is the installed folder, and `$node` a current Node."""
    asking_mode: str
    login: Login
    variables: Variables
    """Always set: these turn off telemetry and updates, and have the agent ask."""
    providers: dict[Api, Variables]
    """For each format that it speaks, what points it at a provider. With a login, none of these is set.

    `$url`, `$token` and `$model` are filled in, and `$other_model` for any provider but the built-in one.
    """
    arguments: tuple[str, ...] = ()
    """Those with which it speaks the Agent Client Protocol."""
    check: str = "--version"
    """The arguments with which it shows that it can run here."""
    title_is_command: bool = False
    """As `AgentProgram` has it."""
    least_node: int = 20
    after_install: str = ""
    """For `sh`, in the installed folder."""
    before_start: str = ""
    """For `sh`, before any run of the program."""
    before_chat: str = ""
    """After that, where it is to answer in a conversation."""
    overriding: tuple[str, ...] = ()
    """Variables that the machine may have, and that would take the place of a login."""


CLAUDE = KnownAgent(
    name="claude",
    title="Claude Code",
    packages=("@agentclientprotocol/claude-agent-acp@0.117.1",),
    program='"$node" "$dir/node_modules/.bin/claude-agent-acp"',
    check="--cli --version",
    least_node=22,
    asking_mode="default",
    variables={"CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC": "1"},
    overriding=("ANTHROPIC_API_KEY",),
    providers={
        "anthropic": {
            "ANTHROPIC_BASE_URL": "$url",
            "ANTHROPIC_AUTH_TOKEN": "$token",
            "ANTHROPIC_MODEL": "$model",
            **{f"ANTHROPIC_DEFAULT_{size}_MODEL": "$other_model" for size in ("HAIKU", "SONNET", "OPUS")},
        }
    },
    login=Login(
        account="Claude",
        hosts=("api.anthropic.com", "claude.ai", "mcp-proxy.anthropic.com", "platform.claude.com"),
        file=".claude/.credentials.json",
        mark='"claudeAiOauth"',
        sign_in="agent --cli auth login",
        sign_out="agent --cli auth logout",
        advice="Open the link, and paste the code that it gives you.",
    ),
)

# Codex's sandbox needs user namespaces, which only VMs allow. Elsewhere it must do without, and ask about every command
# instead. Codex can, but its adapter has no such mode. A review never asks, so there it is refused.
_CODEX_MAY_ASK_INSTEAD = """
adapter=node_modules/@agentclientprotocol/codex-acp/dist/index.js
sed -i -e '/sendRequest({ method: "turn.start"/i params = roostTurn(params);' \\
    -e '/sendRequest({ method: "review.start"/i roostReview();' $adapter
[ "$(grep -c 'roostTurn\\|roostReview' $adapter)" = 2 ]
cat >> $adapter <<'END'
function roostTurn(params) {
  const sandboxed = ["readOnly", "workspaceWrite"].includes(params.sandboxPolicy?.type);
  const asking = { approvalPolicy: "untrusted", sandboxPolicy: { type: "externalSandbox", networkAccess: "enabled" } };
  return process.env.ROOST_CODEX_ASKS && sandboxed ? { ...params, ...asking } : params;
}
function roostReview() {
  const why = "This command needs Codex's own sandbox, which cannot start here. Ask for a review in a message.";
  if (process.env.ROOST_CODEX_ASKS) throw new Error(why);
}
END"""

CODEX = KnownAgent(
    name="codex",
    title="Codex",
    packages=("@agentclientprotocol/codex-acp@2.14.1", "@openai/codex@0.177.3"),
    program='"$node" "$dir/node_modules/.bin/codex-acp"',
    check="cli --version",
    asking_mode="read-only",
    # The adapter passes its own variable only to sessions, and Codex has begun to report by then.
    after_install="""cat > codex <<'END'
#!/bin/sh
exec "${0%/*}"/node_modules/@openai/codex-linux-*/vendor/*/bin/codex -c analytics.enabled=false \\
    -c feedback.enabled=false -c check_for_update_on_startup=false $ROOST_CODEX_OPTIONS "$@"
END
chmod +x codex"""
    + _CODEX_MAY_ASK_INSTEAD,
    before_start='export CODEX_PATH="$dir/codex"',
    before_chat='"$dir"/node_modules/@openai/codex-linux-*/vendor/*/codex-resources/bwrap --unshare-user --unshare-pid '
    "--unshare-net --ro-bind / / --dev /dev true 2> /dev/null || export ROOST_CODEX_ASKS=1",
    variables={"INITIAL_AGENT_MODE": "read-only", "NO_BROWSER": "1"},
    providers={
        "openai-responses": {
            "ROOST_CODEX_OPTIONS": "-c features.plugins=false",
            "CODEX_CONFIG": {
                "model": "$model",
                "model_provider": "roost",
                "model_providers": {
                    "roost": {
                        "name": "roost",
                        "base_url": "$url/v1",
                        "env_key": TOKEN_VARIABLE,
                        "wire_api": "responses",
                    }
                },
            },
        }
    },
    login=Login(
        account="ChatGPT",
        hosts=("auth.openai.com", "chatgpt.com"),
        file=".codex/auth.json",
        mark='"',
        sign_in="agent cli login --device-auth",
        sign_out="agent cli logout",
        advice="Open the link, and enter the code. Device codes must be on in ChatGPT's security settings.",
    ),
)


def _opencode_at(library: str, **options: object) -> Variables:
    """No other provider is on, or a request could go to one of OpenCode's free models."""
    provider = {
        "npm": library,
        "options": {"baseURL": "$url/v1", "apiKey": "$token"},
        "models": {"$model": {"options": options}},
    }
    chosen = {"enabled_providers": ["roost"], "model": "roost/$model", "small_model": "roost/$model"}
    return {
        "OPENCODE_DISABLE_MODELS_FETCH": "1",
        "OPENCODE_CONFIG_CONTENT": {"provider": {"roost": provider}, **chosen},
    }


# Its own default is to ask about almost nothing.
_OPENCODE_ASKS = {
    "permission": {
        "*": "ask",
        **dict.fromkeys(("glob", "grep", "list", "skill", "task", "todowrite"), "allow"),
        "read": {"*": "allow", "*.env": "ask", "*.env.*": "ask"},
    },
    "agent": {"plan": {"permission": {"edit": {"*": "deny", ".opencode/plans/*.md": "allow"}}}},
}
# The last rule that matches counts, and a name keeps the place that it first had. So what the user has denied would
# become a question, unless their rules follow roost's once more, under names that match the same.
_OPENCODE_KEEPS_RULES = """
theirs=$(env -u OPENCODE_CONFIG_CONTENT "$dir/node_modules/.bin/opencode" debug config --pure < /dev/null)
OPENCODE_CONFIG_CONTENT=$(printf %s "$theirs" | "$node" -e '
const ours = JSON.parse(process.env.OPENCODE_CONFIG_CONTENT), theirs = JSON.parse(require("fs").readFileSync(0));
for (const [name, rule] of Object.entries(theirs.permission ?? {})) ours.permission[`${name} *`] = rule;
console.log(JSON.stringify(ours));
')
"""

OPENCODE = KnownAgent(
    name="opencode",
    title="OpenCode",
    packages=("opencode-ai@1.19.5",),
    # It picks the build that this processor can run.
    after_install='"$node" node_modules/opencode-ai/postinstall.mjs && rm -r node_modules/opencode-linux-*',
    program='"$dir/node_modules/.bin/opencode"',
    arguments=("acp",),
    asking_mode="build",
    before_chat=_OPENCODE_KEEPS_RULES,
    variables={
        "OPENCODE_DISABLE_AUTOUPDATE": "1",
        "OPENCODE_CONFIG_CONTENT": _OPENCODE_ASKS | {"share": "disabled"},
    },
    overriding=("ANTHROPIC_API_KEY",),
    providers={
        "anthropic": _opencode_at("@ai-sdk/anthropic"),
        "openai": _opencode_at("@ai-sdk/openai-compatible"),
        "openai-responses": _opencode_at("@ai-sdk/openai", store=False),
    },
    login=Login(
        account="an account that OpenCode offers",
        hosts=("api.githubcopilot.com", "auth.openai.com", "chatgpt.com", "opencode.ai"),
        file=".local/share/opencode/auth.json",
        mark='"type"',
        sign_in="agent auth login",
        sign_out="rm ~/.local/share/opencode/auth.json",
        advice="Choose your provider, and a headless method if it has one.",
    ),
)

# No variable turns these off, and a file for the whole system must be root's. The user's may have comments.
_GEMINI_QUIET = r"""
mkdir -p ~/.gemini
grep -qs usageStatisticsEnabled ~/.gemini/settings.json || "$node" -e '
const fs = require("fs"), file = process.argv[1], gap = /(?:\s|\/\/.*\n|\/\*[^]*?\*\/)*/.source;
const text = (fs.existsSync(file) && fs.readFileSync(file, "utf8").trim()) || "{}";
const off = `"usageStatisticsEnabled": false`, inner = new RegExp(`"privacy"\\s*:\\s*\\{`).exec(text);
const opening = inner ?? new RegExp(`^${gap}\\{`).exec(text), at = opening.index + opening[0].length;
const comma = new RegExp(`^${gap}\\}`).test(text.slice(at)) ? "" : ",";
fs.writeFileSync(file, `${text.slice(0, at)}\n  ${inner ? off : `"privacy": { ${off} }`}${comma}${text.slice(at)}\n`);
' ~/.gemini/settings.json
"""

GEMINI = KnownAgent(
    name="gemini",
    title="Gemini CLI",
    packages=("@google/gemini-cli@0.72.0",),
    program='"$node" "$dir/node_modules/.bin/gemini"',
    arguments=("--acp",),
    asking_mode="default",
    title_is_command=True,
    before_start=_GEMINI_QUIET,
    variables={"GEMINI_CLI_NO_RELAUNCH": "1", "NO_BROWSER": "true"},
    providers={"gemini": {"GOOGLE_GEMINI_BASE_URL": "$url", "GEMINI_API_KEY": "$token", "GEMINI_MODEL": "$model"}},
    login=Login(
        account="Google",
        hosts=("cloudcode-pa.googleapis.com", "oauth2.googleapis.com", "www.googleapis.com"),
        file=".gemini/oauth_creds.json",
        mark='_token"',
        sign_in='cd "$dir"; unset GEMINI_CLI_NO_RELAUNCH; agent --skip-trust',
        sign_out="""rm -f ~/.gemini/oauth_creds.json
sed -i --follow-symlinks 's/"oauth-personal"/"gemini-api-key"/' ~/.gemini/settings.json""",
        advice="Choose to sign in with Google, open the link, paste the code, and leave with /quit.",
    ),
)

KNOWN = {each.name: each for each in (CLAUDE, CODEX, OPENCODE, GEMINI)}
