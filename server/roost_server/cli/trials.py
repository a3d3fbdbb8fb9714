"""`roost doctor --full`: what a user will need, tried from inside a scratch machine."""

import asyncio
import contextlib
import functools
import shlex
import ssl
from collections.abc import Awaitable, Callable

import aiohttp
import asyncssh
import msgspec

from roost_harness.models import DEFAULT_MODEL
from roost_server.cli.scratch import USER_NAME, Scratch, scratch_server
from roost_server.conversations.settings import AgentSettings
from roost_server.egress.trust import host_authorities
from roost_server.inference.shapes import ProviderInfo
from roost_server.machines.commands.running import Command, run
from roost_server.machines.drivers.catalog import default_driver
from roost_server.machines.drivers.vm_checks import Finding
from roost_server.previews.shapes import OpenPreview, PreviewLink
from roost_server.settings import Settings
from roost_server.ssh.shapes import AddKey
from roost_vm.errors import RoostError
from roost_vm.link.messages.core import Exec
from roost_vm.link.messages.egress import BUNDLE_VARIABLES
from roost_vm.link.messages.providers import Api
from roost_vm.login import as_in_a_terminal
from roost_vm.tasks import within

TRIAL_SECONDS = 180
MAX_REASON_CHARS = 300
PUBLIC_REPOSITORY = "https://github.com/git/git"
PAGE_OF_INDEX = {
    "pip": "echo $(pip download --help | grep -om1 'https://[^ )]*/simple')/pip/",
    "npm": "echo $(npm config get registry)npm/latest",
}
"""Commands that print the address of a page, in the index that each program would use."""
PREVIEW_PORT = 8000
CURL = "curl --silent --show-error --fail-with-body --max-time 60"

# What a failure says, and its fix. The first that fits is given.
WAY_OUT_FIXES = (
    ("roost refused", "If users need that host, allow it in the server's policy or name it in `upstreams`."),
    ("certificate", "If a proxy signs this host's traffic, add its authority to the host's store or `upstream_ca`."),
    ("", "Check this host's DNS, and that its firewall lets HTTPS out."),
)
MODEL_FIXES = (
    ("workspace-id", "Set `anthropic_workspace_id` to the id of a workspace that the key may use."),
    ("authentication_error", "Replace the server's key: ANTHROPIC_API_KEY, or Model key in the app's settings."),
    ("not_found_error", "Set `model` to one that the key may use, and check `inference_url`."),
    ("certificate", "Add the authority of `inference_url` to the host's store or `upstream_ca`."),
    ("", "Check `inference_url`, and the key's account with its provider."),
)
PROVIDER_FIXES = (("", "Check its address, key and model in the app's settings, under Providers."),)

_HELLO = [{"role": "user", "content": "Hello"}]
GREETINGS: dict[Api, tuple[str, dict[str, object]]] = {
    "anthropic": ("/v1/messages", {"messages": _HELLO, "max_tokens": 1}),
    "openai": ("/chat/completions", {"messages": _HELLO, "max_completion_tokens": 16}),
    "openai-responses": ("/responses", {"input": _HELLO, "max_output_tokens": 16}),
}
"""The smallest request in each format, and its path below a provider's address in a machine."""


class _ScriptError(RoostError):
    """The end of what a script in the machine said as it failed."""


async def try_a_machine(settings: Settings) -> list[Finding]:
    if default_driver(settings) == "nomad":
        return [Finding("warning", "No machine was tried: run `roost doctor --full --driver DRIVER` on a node.")]
    async with scratch_server(settings) as scratch:
        await scratch.machine.wake("roost doctor")
        findings = [Finding("ok", "A scratch machine started.")]
        with scratch.machine.hold("roost doctor"):
            added = [each for each in await _providers(scratch) if not each.built_in]
            trials = dict(TRIALS)
            trials.update((f"The provider {each.name}", functools.partial(_try_provider, each)) for each in added)
            for subject, trial in trials.items():
                findings.append(await _attempt(subject, functools.partial(trial, scratch)))
    return findings


async def _attempt(subject: str, trial: Callable[[], Awaitable[Finding]]) -> Finding:
    try:
        level, text = await within(trial(), TRIAL_SECONDS)
    except TimeoutError:
        level, text = "error", f"no answer in {TRIAL_SECONDS} s. Check the host's load and its firewall."
    except RoostError as error:
        level, text = "error", str(error)
    return Finding(level, f"{subject}: {text}")


async def _shell(scratch: Scratch, script: str) -> str:
    result = await run(await scratch.machine.wake("roost doctor"), Exec(as_in_a_terminal(["sh", "-ec", script])))
    if result.status:
        said = " ".join((result.stdout + b" " + result.stderr).decode(errors="replace").split())
        raise _ScriptError("".join(filter(str.isprintable, said[-MAX_REASON_CHARS:])))
    return result.stdout.decode(errors="replace")


def _with_fix(error: RoostError, fixes: tuple[tuple[str, str], ...]) -> str:
    return f"{str(error).rstrip('.')}. {next(fix for sign, fix in fixes if sign in str(error))}"


async def _require(scratch: Scratch, program: str, package: str) -> None:
    if not await _shell(scratch, f"command -v {program} || true"):
        raise RoostError(f"machines have no {program}. {_how_to_install(scratch, package)}")


def _how_to_install(scratch: Scratch, package: str) -> str:
    if default_driver(scratch.settings) == "sandbox":
        return f"Sandboxes have the programs in this host's /usr: run `sudo apt-get install {package}`."
    return f"Add {package} to the image's profile."


def _certificates(pem: str) -> set[bytes]:
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    with contextlib.suppress(ssl.SSLError, ValueError, TypeError):
        context.load_verify_locations(cadata=pem)
    return set(context.get_ca_certs(binary_form=True))


async def _try_trust(scratch: Scratch) -> Finding:
    fix = _how_to_install(scratch, "ca-certificates openssl")
    if not (public := _certificates("".join(host_authorities()))):
        return Finding("error", "this host has no authorities to pass on. Run `sudo apt-get install ca-certificates`.")
    wanted = public | _certificates(await _shell(scratch, "cat /run/roost/ca.pem"))
    for bundle in (*(f"${name}" for name in BUNDLE_VARIABLES), "/etc/ssl/certs/ca-certificates.crt"):
        if lacking := wanted - _certificates(await _shell(scratch, f'cat "{bundle}" || true')):
            return Finding("error", f"{bundle} lacks {len(lacking)} of {len(wanted)} authorities. {fix}")
    if scratch.machine.notice:
        return Finding("error", f"{scratch.machine.notice} {fix}")
    return Finding("ok", f"every bundle has the host's {len(public)} authorities, and roost's.")


async def _providers(scratch: Scratch) -> list[ProviderInfo]:
    return await asyncio.to_thread(lambda: scratch.client.request("GET", "/api/v1/providers", reply=list[ProviderInfo]))


async def _try_model(scratch: Scratch) -> Finding:
    providers, model = await _providers(scratch), scratch.settings.section(AgentSettings).model
    if not providers:
        return Finding("warning", "the server has no key. Set ANTHROPIC_API_KEY, or Model key in the app's settings.")
    prefix, _, rest = model.partition("/")
    if named := next((each for each in providers if rest and each.name == prefix and not each.built_in), None):
        return await _greet(scratch, named, rest)
    first = providers[0]
    return await _greet(scratch, first, first.model if model == DEFAULT_MODEL and not first.built_in else model)


async def _try_provider(provider: ProviderInfo, scratch: Scratch) -> Finding:
    return await _greet(scratch, provider, provider.model)


async def _greet(scratch: Scratch, provider: ProviderInfo, model: str) -> Finding:
    if not model:
        return Finding("warning", f"{provider.name} has no model to start with. Add it again with `--model`.")
    if provider.api not in GREETINGS:
        return Finding("warning", f"{provider.name} was not tried, since roost's own agent does not speak its format.")
    await _require(scratch, "curl", "curl")
    path, request = GREETINGS[provider.api]
    body = shlex.quote(msgspec.json.encode({"model": model, **request}).decode())
    headers = '-H "x-api-key: $ANTHROPIC_API_KEY" -H "anthropic-version: 2023-06-01" -H content-type:application/json'
    try:
        await _shell(scratch, f"{CURL} {headers} -d {body} {shlex.quote(provider.machine_url + path)}")
    except _ScriptError as error:
        return Finding("error", _with_fix(error, MODEL_FIXES if provider.built_in else PROVIDER_FIXES))
    return Finding("ok", f"{model} answered.")


async def _reach(scratch: Scratch, script: str, address: str) -> Finding:
    """A refusal may be what the operator wants, so it is only a warning."""
    try:
        await _shell(scratch, f"{script} {address}")
    except _ScriptError as error:
        return Finding("warning" if "roost refused" in str(error) else "error", _with_fix(error, WAY_OUT_FIXES))
    return Finding("ok", f"installed, and {address} answered.")


async def _try_git(scratch: Scratch) -> Finding:
    await _require(scratch, "git", "git")
    return await _reach(scratch, "GIT_TERMINAL_PROMPT=0 git ls-remote --heads", PUBLIC_REPOSITORY)


async def _try_index(program: str, package: str, scratch: Scratch) -> Finding:
    await _require(scratch, program, package)
    await _require(scratch, "curl", "curl")
    return await _reach(scratch, CURL, (await _shell(scratch, PAGE_OF_INDEX[program])).strip())


async def _try_preview(scratch: Scratch) -> Finding:
    await _shell(scratch, "mkdir site; echo preview > site/page.txt")
    arguments = ["--bind", "127.0.0.1", str(PREVIEW_PORT)]
    site = Exec(arguments, module="http.server", cwd="site")
    fix = "Check that this host lets roost listen on more ports of 127.0.0.1, and connect to them."
    with Command(await scratch.machine.wake("roost doctor"), site):
        await _shell(scratch, f"until grep -q ':{PREVIEW_PORT:04X} ' /proc/net/tcp; do sleep 0.1; done")
        link = await asyncio.to_thread(
            lambda: scratch.client.request("POST", "/api/v1/previews", OpenPreview(PREVIEW_PORT), reply=PreviewLink)
        )
        try:
            async with aiohttp.ClientSession(cookie_jar=aiohttp.CookieJar(unsafe=True)) as browser:
                for url in (link.url, f"{link.origin}/page.txt"):
                    async with browser.get(url, raise_for_status=True) as response:
                        page = await response.read()
        except aiohttp.ClientError as error:
            return Finding("error", f"{error}. {fix}")
    if page != b"preview\n":
        return Finding("error", f"another page came back. {fix}")
    return Finding("ok", "a page served in the machine opened.")


async def _try_ssh(scratch: Scratch) -> Finding:
    if scratch.ssh_port is None:
        return Finding("ok", "turned off by `ssh_listen`.")
    key = asyncssh.generate_private_key("ssh-ed25519")
    added = AddKey(key.export_public_key().decode(), USER_NAME)
    await asyncio.to_thread(scratch.client.request, "POST", "/api/v1/ssh/keys", added)
    alone = {"known_hosts": None, "config": None, "agent_path": None}  # The door is this very process.
    fix = "Check that this host lets roost connect to 127.0.0.1."
    try:
        async with asyncssh.connect(
            "127.0.0.1", scratch.ssh_port, username=USER_NAME, client_keys=[key], **alone
        ) as ssh:
            await ssh.run("touch by-ssh", check=True)
            fix = f"scp and sftp do not work. {_how_to_install(scratch, 'openssh-sftp-server')}"
            async with ssh.start_sftp_client() as sftp:
                await sftp.stat("by-ssh")
    except (OSError, asyncssh.Error) as error:
        return Finding("error", f"{error}. {fix}")
    return Finding("ok", "a command and sftp worked.")


TRIALS: dict[str, Callable[[Scratch], Awaitable[Finding]]] = {
    "The trust store": _try_trust,
    "The model": _try_model,
    "git": _try_git,
    "pip": functools.partial(_try_index, "pip", "python3-pip"),
    "npm": functools.partial(_try_index, "npm", "npm"),
    "A preview": _try_preview,
    "SSH": _try_ssh,
}
