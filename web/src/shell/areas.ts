/** The app's areas: where each lives, and how its code is loaded. */
import {
  AppWindow,
  Brain,
  Folder,
  Globe,
  type IconNode,
  MessageCircle,
  Settings,
  ShieldCheck,
  SquareTerminal,
} from "lucide";
import type { ComponentType } from "preact";
import type { ScreenProps } from "../core/router";

export interface Area {
  /** The first segment of the area's places. */
  id: string;
  label: string;
  icon: IconNode;
  /** Has its own tab on a phone; the others are under More. */
  primary?: boolean;
  /** Of no use with a machine that offers only terminals. */
  needsFiles?: boolean;
  load(): Promise<{ default: ComponentType<ScreenProps> }>;
}

export const AREAS: Area[] = [
  { id: "terminal", label: "Terminal", icon: SquareTerminal, primary: true, load: () => import("../terminal") },
  { id: "chat", label: "Chat", icon: MessageCircle, primary: true, load: () => import("../chat") },
  { id: "approvals", label: "Approvals", icon: ShieldCheck, primary: true, load: () => import("../approvals") },
  { id: "files", label: "Files", icon: Folder, primary: true, needsFiles: true, load: () => import("../files") },
  { id: "previews", label: "Previews", icon: AppWindow, needsFiles: true, load: () => import("../previews") },
  { id: "memory", label: "Memory", icon: Brain, load: () => import("../memory") },
  { id: "browser", label: "Browser", icon: Globe, load: () => import("../browser") },
  { id: "settings", label: "Settings", icon: Settings, load: () => import("../settings") },
];

/** Work that goes on whichever screen shows. Each `start` runs once the device is paired, and returns its own stop. */
export const BACKGROUND: (() => Promise<{ start(): () => void }>)[] = [
  () => import("../chat/background"),
  () => import("../approvals/background"),
  () => import("../settings/background"),
  () => import("../previews/background"),
];
