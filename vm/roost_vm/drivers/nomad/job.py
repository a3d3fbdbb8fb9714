"""The batch job that runs one machine, and what Nomad's verdicts on it mean to a user."""

from typing import NamedTuple

import msgspec

RUNNER_MIB = 256
"""What the runner and the VMM need beside the guest's memory."""
LEAVE_SECONDS = 600
"""How long a runner that is told to go has to save its disk. A client's `max_kill_timeout` caps this."""


class Preference(NamedTuple):
    node_id: str
    required: bool
    """The node has work that is nowhere else, so the machine waits for room there."""


class MachineJob(msgspec.Struct, frozen=True):
    machine_id: str
    fence: int
    gateway_url: str
    ticket: str
    cpu_mhz: int
    memory_mib: int
    preference: Preference | None

    def as_json(self) -> object:
        """Nomad must never run it again: the ticket is spent, and only the gateway knows where the disk is."""
        where = ["--node-id=${node.unique.id}", "--node-name=${node.unique.name}"]
        folders = {"ROOST_STATE_DIR": "${meta.roost_dir}", "ROOST_CACHE_DIR": "${meta.roost_dir}/cache"}
        task = {
            "Name": "runner",
            "Driver": "raw_exec",
            "Config": {"command": "${meta.roost_command}", "args": ["node", "run", f"--fence={self.fence}", *where]},
            "Env": {"ROOST_URL": self.gateway_url, "ROOST_TOKEN": self.ticket, **folders},
            "Resources": {"CPU": self.cpu_mhz, "MemoryMB": self.memory_mib + RUNNER_MIB},
            "KillSignal": "SIGTERM",
            "KillTimeout": LEAVE_SECONDS * 10**9,
            "LogConfig": {"MaxFiles": 2, "MaxFileSizeMB": 1},
        }
        group = {
            "Name": "machine",
            "Count": 1,
            "RestartPolicy": {"Attempts": 0, "Mode": "fail"},
            "ReschedulePolicy": {"Attempts": 0, "Unlimited": False},
            "Disconnect": {"Replace": False},
            "EphemeralDisk": {"SizeMB": 10},
            "Tasks": [task],
        }
        constraints: list[object] = [{"LTarget": "${meta.roost_dir}", "Operand": "is_set"}]
        affinities: list[object] = []
        if self.preference:
            node = {"LTarget": "${node.unique.id}", "RTarget": self.preference.node_id}
            if self.preference.required:
                constraints.append(node | {"Operand": "="})
            else:  # Nomad averages scores, so a liking for this node could lose to an empty one. A dislike cannot.
                affinities.append(node | {"Operand": "!=", "Weight": -100})
        return {
            "ID": job_id(self.machine_id, self.fence),
            "Type": "batch",
            "Datacenters": ["*"],
            "Meta": {"roost_machine": self.machine_id},
            "Constraints": constraints,
            "Affinities": affinities,
            "TaskGroups": [group],
        }


def job_id(machine_id: str, fence: int) -> str:
    return f"roost-{machine_id}-{fence}"


def queue_reason(exhausted: list[str], preference: Preference | None) -> str:
    """`exhausted` names what the nodes that were fit for the job had too little of."""
    if not exhausted:
        return "Waiting for a node: none is ready to run machines."
    lacking = " or ".join(sorted(exhausted))
    if preference and preference.required:
        return f"Waiting for room: the node that has this machine's newest files has too little free {lacking}."
    return f"Waiting for room: the cluster is full, and no node has enough free {lacking}."
