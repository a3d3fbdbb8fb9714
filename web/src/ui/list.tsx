/** Grouped lists: a titled section, its rows, and a row with a switch. */
import { ChevronRight, type IconNode } from "lucide";
import type { ComponentChildren } from "preact";
import { useAction } from "./button";
import { Icon, Spinner } from "./icon";
import { Prose } from "./prose";

interface SectionProps {
  title?: string;
  /** Small print below the content. */
  note?: ComponentChildren;
  children: ComponentChildren;
}

export function Section({ title, note, children }: SectionProps) {
  return (
    <section class="section">
      {title && <h2>{title}</h2>}
      {children}
      {note && <p class="section-note">{note}</p>}
    </section>
  );
}

export function List({ children }: { children: ComponentChildren }) {
  return <ul class="list">{children}</ul>;
}

interface RowText {
  title: ComponentChildren;
  detail?: ComponentChildren;
  icon?: IconNode;
}

interface RowProps extends RowText {
  /** Makes the row a link to this place. */
  to?: string;
  /** Makes the row a button. */
  onClick?: () => unknown;
  /** A short value or badge at the right, inside the tap target. */
  value?: ComponentChildren;
  /** Buttons at the right, outside the tap target. */
  actions?: ComponentChildren;
  danger?: boolean;
}

function Text({ title, detail, icon }: RowText) {
  return (
    <>
      {icon && <Icon of={icon} />}
      <span class="row-text">
        <span class="row-title">{title}</span>
        {detail && (
          <span class="row-detail">
            <Prose text={detail} />
          </span>
        )}
      </span>
    </>
  );
}

export function Row({ to, onClick, value, actions, danger, ...text }: RowProps) {
  const [run, running] = useAction(onClick);
  const content = (
    <>
      <Text {...text} />
      {running ? <Spinner /> : value != null && <span class="row-value">{value}</span>}
      {to && !actions && <Icon of={ChevronRight} size={16} />}
    </>
  );
  return (
    <li class={danger ? "row row-danger" : "row"}>
      {to ? (
        <a class="row-main" href={`#${to}`} onClick={() => run()}>
          {content}
        </a>
      ) : onClick ? (
        <button class="row-main" type="button" onClick={() => run()}>
          {content}
        </button>
      ) : (
        <div class="row-main">{content}</div>
      )}
      {actions && <span class="row-actions">{actions}</span>}
    </li>
  );
}

export function SwitchRow({
  checked,
  onChange,
  ...text
}: RowText & { checked: boolean; onChange(on: boolean): unknown }) {
  const [run, running] = useAction(onChange);
  return (
    <li class="row">
      <button
        class="row-main"
        type="button"
        role="switch"
        aria-checked={checked}
        aria-busy={running}
        onClick={() => run(!checked)}
      >
        <Text {...text} />
        <span class="switch" />
      </button>
    </li>
  );
}
