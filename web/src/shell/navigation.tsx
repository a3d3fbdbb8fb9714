/** The way between areas: a tab bar on a phone, a rail in landscape, a sidebar on a desktop. */
import { Ellipsis, type IconNode } from "lucide";
import { useState } from "preact/hooks";
import { badges } from "../core/badges";
import { Badge, Icon, List, Row, Sheet } from "../ui";
import { AREAS, type Area } from "./areas";

function Face({ icon, label, count }: { icon: IconNode; label: string; count?: number }) {
  return (
    <>
      <span class="nav-icon">
        <Icon of={icon} size={22} />
      </span>
      <span class="nav-label">{label}</span>
      {!!count && <span class="nav-count">{count}</span>}
    </>
  );
}

export function Navigation({ current }: { current: Area | undefined }) {
  const [more, setMore] = useState(false);
  const others = AREAS.filter(({ primary }) => !primary);
  const count = (area: Area) => badges.value[area.id] ?? 0;
  return (
    <nav class="nav" aria-label="Main">
      <span class="nav-brand">
        <img src="/icon.svg" alt="" width={28} height={28} />
        roost
      </span>
      {AREAS.map((area) => (
        <a
          key={area.id}
          class={area.primary ? "nav-item" : "nav-item nav-secondary"}
          href={`#/${area.id}`}
          aria-current={area === current ? "page" : undefined}
        >
          <Face icon={area.icon} label={area.label} count={count(area)} />
        </a>
      ))}
      <button
        type="button"
        class="nav-item nav-more"
        aria-current={current && !current.primary ? "page" : undefined}
        onClick={() => setMore(true)}
      >
        <Face icon={Ellipsis} label="More" count={others.reduce((sum, area) => sum + count(area), 0)} />
      </button>
      {more && (
        <Sheet title="More" onClose={() => setMore(false)}>
          <List>
            {others.map((area) => (
              <Row
                key={area.id}
                icon={area.icon}
                title={area.label}
                to={`/${area.id}`}
                value={count(area) ? <Badge tone="accent">{count(area)}</Badge> : undefined}
                onClick={() => setMore(false)}
              />
            ))}
          </List>
        </Sheet>
      )}
    </nav>
  );
}
