"""Every section of settings that the server has."""

import os
from collections.abc import Mapping

from roost_server.accounts.settings import SignOnSettings
from roost_server.browser.settings import BrowserSettings
from roost_server.conversations.settings import AgentSettings
from roost_server.deploy.settings import AcmeSettings
from roost_server.egress.settings import EgressSettings
from roost_server.http.settings import GatewaySettings
from roost_server.inference.settings import InferenceSettings
from roost_server.machines.drivers.settings import VmSettings
from roost_server.machines.fleet.settings import FleetSettings
from roost_server.machines.settings import MachineSettings
from roost_server.memory.settings import MemorySettings
from roost_server.metrics.settings import MetricsSettings
from roost_server.previews.settings import PreviewSettings
from roost_server.push.settings import PushSettings
from roost_server.settings import Settings, read_settings
from roost_server.ssh.settings import SshSettings
from roost_server.store.settings import StoreSettings
from roost_server.tools.settings import ToolSettings

SECTIONS = (
    GatewaySettings,
    AcmeSettings,
    StoreSettings,
    MachineSettings,
    VmSettings,
    FleetSettings,
    EgressSettings,
    InferenceSettings,
    AgentSettings,
    MemorySettings,
    ToolSettings,
    BrowserSettings,
    PreviewSettings,
    SshSettings,
    PushSettings,
    SignOnSettings,
    MetricsSettings,
)


def load_settings(environment: Mapping[str, str] = os.environ, /, **flags: object) -> Settings:
    return read_settings(SECTIONS, flags, environment)
