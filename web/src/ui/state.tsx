/** What a screen shows when it is loading, empty or failed, and small marks of state. */
import { CircleAlert, CircleCheck, type IconNode, Info, RotateCw, TriangleAlert } from "lucide";
import type { ComponentChildren } from "preact";
import { messageOf } from "../core/api";
import type { Resource } from "../core/resource";
import { Button } from "./button";
import { Icon, Spinner } from "./icon";
import { Prose } from "./prose";

export type Tone = "plain" | "accent" | "ok" | "warn" | "danger";

interface EmptyProps {
  icon: IconNode;
  title: string;
  /** Says what to do next. */
  children?: ComponentChildren;
  action?: ComponentChildren;
}

export function EmptyState({ icon, title, children, action }: EmptyProps) {
  return (
    <div class="empty">
      <span class="empty-icon">
        <Icon of={icon} size={26} />
      </span>
      <h2>{title}</h2>
      {children && (
        <p>
          <Prose text={children} />
        </p>
      )}
      {action}
    </div>
  );
}

export function ErrorState({ error, retry }: { error: unknown; retry(): unknown }) {
  const action = (
    <Button icon={RotateCw} onClick={() => retry()}>
      Try again
    </Button>
  );
  return (
    <EmptyState icon={CircleAlert} title="That did not load" action={action}>
      <span role="alert">
        <Prose text={messageOf(error)} />
      </span>
    </EmptyState>
  );
}

export function Loading() {
  return (
    <div class="empty empty-loading">
      <Spinner label="Loading" />
    </div>
  );
}

/** Renders a resource's data once there is some, and otherwise a spinner or the error. */
export function Loaded<T>({ resource, children }: { resource: Resource<T>; children(data: T): ComponentChildren }) {
  if (resource.data !== undefined) return <>{children(resource.data)}</>;
  return resource.error ? <ErrorState error={resource.error} retry={resource.reload} /> : <Loading />;
}

const BANNER_ICONS = { plain: Info, accent: Info, ok: CircleCheck, warn: TriangleAlert, danger: CircleAlert };

export function Banner({
  tone = "plain",
  action,
  children,
}: {
  tone?: Tone;
  action?: ComponentChildren;
  children: ComponentChildren;
}) {
  return (
    <div class={`banner tone-${tone}`} role={tone === "danger" ? "alert" : "status"}>
      <Icon of={BANNER_ICONS[tone]} size={18} />
      <div class="banner-text">
        <Prose text={children} />
      </div>
      {action}
    </div>
  );
}

export function Badge({ tone = "plain", children }: { tone?: Tone; children: ComponentChildren }) {
  return <span class={`badge tone-${tone}`}>{children}</span>;
}

/** `value` runs from 0 to 1. */
export function Progress({ value, label }: { value: number; label: string }) {
  return <progress class="progress" value={value} max={1} aria-label={label} />;
}
