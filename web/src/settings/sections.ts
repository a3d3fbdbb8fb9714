/** The pages of Settings. A new page is one more line here. */
import {
  Bell,
  Bot,
  BotMessageSquare,
  Boxes,
  CalendarClock,
  ChartColumn,
  Cpu,
  Mail as Envelope,
  Gauge,
  Globe,
  type IconNode,
  KeyRound,
  KeySquare,
  Laptop,
  Layers,
  LockKeyhole,
  Plug,
  Repeat,
  ScrollText,
  Server,
  ShieldCheck,
  Smartphone,
  UserRound,
  UsersRound,
  Variable,
  Vault,
  Webhook,
  Wrench,
} from "lucide";
import type { ComponentType } from "preact";
import { VaultSettings } from "../browser/vault";
import type { ScreenProps } from "../core/router";
import { ToolCalls } from "../tools/calls";
import { Mail } from "../tools/mail";
import { McpServers } from "../tools/mcp";
import { Account } from "./account";
import { Audit } from "./admin/audit";
import { Host } from "./admin/host";
import { Limits } from "./admin/limits";
import { Users } from "./admin/users";
import { Agent } from "./agent";
import { Agents } from "./agents";
import { Computers } from "./computers";
import { Devices } from "./devices";
import { Environment } from "./environment";
import { MachineSettings } from "./machine";
import { Machines } from "./machines";
import { ModelKey } from "./model-key";
import { Network } from "./network";
import { Notifications } from "./notifications";
import { Providers } from "./providers";
import { Rules } from "./rules";
import { Schedules } from "./schedules";
import { Secrets } from "./secrets";
import { Services } from "./services";
import { Ssh } from "./ssh";
import { Usage } from "./usage";
import { WebhookSettings } from "./webhook";

export const GROUPS = ["Machine", "Agent", "You", "Admin"] as const;

/** A page shows at `/settings/ID`, inside a `Screen`, and gets the segments after that. Only admins see "Admin". */
type Section = [
  group: (typeof GROUPS)[number],
  id: string,
  title: string,
  icon: IconNode,
  page: ComponentType<ScreenProps>,
];

export const SECTIONS: Section[] = [
  ["Machine", "machine", "Machine", Server, MachineSettings],
  ["Machine", "machines", "Your machines", Layers, Machines],
  ["Machine", "services", "Services", Repeat, Services],
  ["Machine", "environment", "Environment", Variable, Environment],
  ["Machine", "network", "Network", Globe, Network],
  ["Machine", "secrets", "Secrets and git", LockKeyhole, Secrets],
  ["Machine", "computers", "Your computers", Laptop, Computers],
  ["Agent", "agent", "Agent", Bot, Agent],
  ["Agent", "agents", "Agents", BotMessageSquare, Agents],
  ["Agent", "model-key", "Model key", KeyRound, ModelKey],
  ["Agent", "providers", "Providers", Boxes, Providers],
  ["Agent", "usage", "Usage", ChartColumn, Usage],
  ["Agent", "rules", "Always allowed", ShieldCheck, Rules],
  ["Agent", "vault", "Vault", Vault, VaultSettings],
  ["Agent", "schedules", "Schedules", CalendarClock, Schedules],
  ["Agent", "webhook", "Webhook", Webhook, WebhookSettings],
  ["Agent", "mail", "Mail", Envelope, Mail],
  ["Agent", "mcp", "MCP servers", Plug, McpServers],
  ["Agent", "tool-calls", "Tool calls", Wrench, ToolCalls],
  ["You", "account", "Account and theme", UserRound, Account],
  ["You", "notifications", "Notifications", Bell, Notifications],
  ["You", "devices", "Devices", Smartphone, Devices],
  ["You", "ssh", "SSH and editors", KeySquare, Ssh],
  ["Admin", "users", "Users", UsersRound, Users],
  ["Admin", "limits", "Policy and budget", Gauge, Limits],
  ["Admin", "host", "All machines", Cpu, Host],
  ["Admin", "audit", "Audit log", ScrollText, Audit],
];
