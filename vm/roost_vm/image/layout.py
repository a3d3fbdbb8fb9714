"""Where things are inside a VM. The image puts them there, and init finds them."""

USER_NAME = "user"
USER_ID = 1000
HOME = "/home/user"
HOSTNAME = "roost"
VSOCK_PORT = 2024

USER_DISK = "/dev/vda"
SYSTEM_DISK = "/dev/vdb"
CODE_DISK = "/dev/vdc"
SKILLS_DISK = "/dev/vdd"
PLACEHOLDER_BYTES = 1024 * 1024
"""A user's disk of this size is none: the guest is to be a template, and waits for the real one."""

# These paths are the same for init and for the user's programs.
CODE = "/opt/roost"
SYSTEM = "/opt/roost/system"
DOCKER = "/opt/roost/system/docker"
SKILLS = "/mnt/skills"
RUNTIME = "/run/roost"
DOCKER_SOCKET = "/run/roost/docker.sock"
USERS_CGROUP = "/sys/fs/cgroup/user/space"
"""As init sees it. The user's programs see it as the root."""

SYSTEMD_MARKER = "/etc/roost/systemd"
"""If the user's root has this file, systemd runs as the first process there."""

INIT_FAILED = "init failed:"
"""Begins init's last line on the console after a crash, which the host passes on."""
