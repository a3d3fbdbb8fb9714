"""What goes into a sandbox: a template with Debian and Python's libraries, and roost's code at each cold boot."""

import asyncio
import hashlib
import io
import logging
import shlex
import tarfile

import e2b

from roost_vm.drivers.contract import MachineSpec
from roost_vm.drivers.e2b.service import asking_e2b
from roost_vm.errors import UnavailableError
from roost_vm.image import newer, root, system
from roost_vm.image.code import Files, guest_code, skills_of
from roost_vm.image.profile import Profile

log = logging.getLogger(__name__)

PORT = 49100
PYTHON = "/opt/roost/bin/python"
BUNDLE = "/tmp/roost.tar.gz"
LOG = "/tmp/roost-guest.log"
COMMAND_SECONDS = 120
COMPLAINT_CHARACTERS = 300

INSTALL = (
    "rm -rf /opt/roost/code/* /mnt/skills/* && "
    f"tar --extract --no-same-owner --file {BUNDLE} --directory / && rm {BUNDLE} && "
    f"{PYTHON} -m compileall -q /opt/roost/code && {PYTHON} -m roost_vm.guest.service prepare"
)
# A session of its own, so that it outlives the command that starts it.
SERVE = f"setsid --fork {PYTHON} -P -m roost_vm.guest.service serve {PORT} </dev/null >{LOG} 2>&1"


def describe(profile: Profile) -> e2b.TemplateClass:
    wheels = system.installed_versions([*system.DISTRIBUTIONS, "websockets"])
    template = (
        e2b.AsyncTemplate()
        .from_debian_image("trixie")
        .set_user("root")
        .apt_install([*root.PACKAGES, *profile.packages])
        .run_cmd(newer.install_script())
        .run_cmd(f"python3 -m venv /opt/roost && /opt/roost/bin/pip install --only-binary=:all: {shlex.join(wheels)}")
        .run_cmd('echo /opt/roost/code > "$(echo /opt/roost/lib/*/site-packages)/roost.pth"')
        # A login shell resets PATH.
        .run_cmd("""echo 'PATH="/run/roost/bin:$HOME/.local/bin:$PATH"' > /etc/profile.d/roost.sh""")
    )
    if profile.setup:
        template = template.run_cmd(f"sh -ec {shlex.quote(profile.setup)}")
    # Port 80 may be closed, by a policy or by a kernel without nftables.
    return template.run_cmd("sed -i 's|http://|https://|' /etc/apt/sources.list.d/*").set_user("user")


class Templates:
    """One for each profile and size, named by its recipe."""

    def __init__(self, api_key: str | None) -> None:
        self._api_key = api_key
        self._building = asyncio.Lock()
        self._built: set[str] = set()

    def name(self, profile: Profile, spec: MachineSpec) -> str:
        recipe = f"{e2b.AsyncTemplate.to_json(describe(profile))} {spec.vcpus} {spec.memory_mib}"
        return f"roost-{hashlib.sha256(recipe.encode()).hexdigest()[:16]}"

    async def build(self, profile: Profile, spec: MachineSpec) -> None:
        name = self.name(profile, spec)
        async with self._building:
            if name not in self._built:
                log.info("Building the E2B template %s, which takes a few minutes", name)
                with asking_e2b("build roost's template"):
                    await e2b.AsyncTemplate.build(
                        describe(profile), name, cpu_count=spec.vcpus, memory_mb=spec.memory_mib, api_key=self._api_key
                    )
                self._built.add(name)


def files_for(profile: Profile) -> Files:
    code = {f"opt/roost/code/{name}": file for name, file in guest_code().items()}
    return code | {f"mnt/skills/{name}": file for name, file in skills_of(profile).items()}


def pack(files: Files) -> bytes:
    buffer = io.BytesIO()
    with tarfile.open(fileobj=buffer, mode="w:gz") as archive:
        for name, file in sorted(files.items()):
            entry = tarfile.TarInfo(name)
            entry.size, entry.mode = len(file.content), 0o755 if file.executable else 0o644
            archive.addfile(entry, io.BytesIO(file.content))
    return buffer.getvalue()


async def start_guest(sandbox: e2b.AsyncSandbox, bundle: bytes) -> None:
    complaint = ""

    def keep_tail(text: str) -> None:
        nonlocal complaint
        complaint = (complaint + text)[-COMPLAINT_CHARACTERS:]

    with asking_e2b("start roost in the sandbox"):
        await sandbox.files.write(BUNDLE, bundle, user="root")
        try:
            for user, command in (("root", INSTALL), ("user", SERVE)):
                await sandbox.commands.run(
                    command, user=user, timeout=COMMAND_SECONDS, on_stderr=keep_tail, retain_output=False
                )
        except e2b.CommandExitException:
            last_line = complaint.strip().rpartition("\n")[2]
            raise UnavailableError(f"roost did not start in the sandbox ({last_line!r}): try `roost reset`.") from None
