"""The few calls that roost makes to Nomad's HTTP API."""

import ssl
from pathlib import Path
from typing import Any

import aiohttp
import msgspec

from roost_vm.drivers.nomad.job import MachineJob
from roost_vm.errors import NotFoundError, RoostError, UnavailableError

REQUEST_SECONDS = 30
MESSAGE_CHARACTERS = 300


class _Event(msgspec.Struct, rename="pascal"):
    type: str
    display_message: str = ""


class _TaskState(msgspec.Struct, rename="pascal"):
    events: list[_Event] | None = None


class Allocation(msgspec.Struct, rename="pascal"):
    id: str = msgspec.field(name="ID")
    node_name: str
    client_status: str
    desired_status: str
    task_states: dict[str, _TaskState] | None = None

    @property
    def was_taken_away(self) -> bool:
        """Its node was lost or drained, which is no fault of the job's."""
        return self.client_status in ("lost", "unknown") or self.desired_status != "run"

    @property
    def has_ended(self) -> bool:
        return self.client_status in ("complete", "failed")

    @property
    def cause(self) -> str:
        events = [event for state in (self.task_states or {}).values() for event in state.events or ()]
        telling = [event for event in events if event.type in ("Terminated", "Driver Failure", "Setup Failure")]
        return telling[-1].display_message[:MESSAGE_CHARACTERS] if telling else self.client_status


class _Failure(msgspec.Struct, rename="pascal"):
    dimension_exhausted: dict[str, int] | None = None


class _Evaluation(msgspec.Struct, rename="pascal"):
    modify_index: int
    failures: dict[str, _Failure] | None = msgspec.field(name="FailedTGAllocs", default=None)


class _Node(msgspec.Struct, rename="pascal"):
    status: str
    scheduling_eligibility: str


class Nomad:
    def __init__(self, url: str, token: str | None, namespace: str, ca_file: Path | None = None) -> None:
        self._url = url.rstrip("/")
        self._namespace = namespace
        try:
            trust: ssl.SSLContext | bool = ssl.create_default_context(cafile=ca_file) if ca_file else True
        except OSError as error:
            raise RoostError(f"The setting nomad_ca_file is not a file of certificates: {error.strerror}.") from None
        self._session = aiohttp.ClientSession(
            connector=aiohttp.TCPConnector(ssl=trust),
            headers={"X-Nomad-Token": token} if token else {},
            timeout=aiohttp.ClientTimeout(total=REQUEST_SECONDS),
        )

    async def aclose(self) -> None:
        await self._session.close()

    async def check(self) -> None:
        """Raise the fix unless Nomad answers, and the token lets roost read jobs and nodes."""
        await self._request("GET", "jobs?per_page=1", list)
        await self._request("GET", "nodes?per_page=1", list)

    async def submit(self, job: MachineJob) -> None:
        await self._request("POST", "jobs", dict, {"Job": job.as_json()})

    async def withdraw(self, job_id: str) -> None:
        """Stop a job. Nomad keeps its logs until it collects the job itself."""
        try:
            await self._request("DELETE", f"job/{job_id}", dict)
        except NotFoundError:
            return

    async def allocation(self, job_id: str) -> Allocation | None:
        found: list[Allocation] = await self._request("GET", f"job/{job_id}/allocations", list[Allocation])
        return found[0] if found else None

    async def obstacles(self, job_id: str) -> list[str] | None:
        """If Nomad has tried to place the job and failed, the resources that ran out: none, if no node was fit."""
        tries: list[_Evaluation] = await self._request("GET", f"job/{job_id}/evaluations", list[_Evaluation])
        latest = max((each for each in tries if each.failures), key=lambda each: each.modify_index, default=None)
        if latest is None or latest.failures is None:
            return None
        return [name for failure in latest.failures.values() for name in failure.dimension_exhausted or ()]

    async def takes_jobs(self, node_id: str) -> bool:
        try:
            node: _Node = await self._request("GET", f"node/{node_id}", _Node)
        except NotFoundError:
            return False
        return (node.status, node.scheduling_eligibility) == ("ready", "eligible")

    async def _request(self, method: str, path: str, reply: Any, body: object = None) -> Any:
        url, where = f"{self._url}/v1/{path}", {"namespace": self._namespace}
        try:
            async with self._session.request(method, url, params=where, json=body, allow_redirects=False) as response:
                data = await response.read()
        except (aiohttp.ClientError, TimeoutError) as error:
            raise UnavailableError(f"Nomad cannot be reached ({type(error).__name__}). Check nomad_url.") from None
        if response.status == 403:
            raise RoostError("Nomad refused roost's token. Set nomad_token to one with the policy in deploy/nomad.")
        if response.status != 200:
            kind = NotFoundError if response.status == 404 else UnavailableError
            words = data[:MESSAGE_CHARACTERS].decode(errors="replace").strip()
            raise kind(f"Nomad answered {response.status} ({words}).")
        try:
            return msgspec.json.decode(data, type=reply)
        except msgspec.DecodeError as error:
            raise UnavailableError(f"What answers at nomad_url does not speak Nomad's API: {error}.") from None
