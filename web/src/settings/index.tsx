/** Settings: the list of its pages, and the page that is open. */
import { Compass } from "lucide";
import { modelKey } from "../agent/model-key";
import { machines } from "../core/machines";
import { placeOf, type ScreenProps } from "../core/router";
import { session } from "../core/session";
import { Badge, EmptyState, List, Row, Screen, Section } from "../ui";
import { roomForPane, SidePane } from "../ui/side-pane";
import { GROUPS, SECTIONS } from "./sections";
import "./settings.css";

function attention(id: string) {
  if (id === "model-key" && modelKey.value?.ready === false) return <Badge tone="warn">Needed</Badge>;
  if (id === "machine" && machines.value.some(({ outdated }) => outdated)) return <Badge tone="accent">Update</Badge>;
  return undefined;
}

function Menu({ sections, current }: { sections: typeof SECTIONS; current?: string }) {
  return (
    <>
      {GROUPS.filter((name) => sections.some(([group]) => group === name)).map((name) => (
        <Section key={name} title={name}>
          <List>
            {sections
              .filter(([group]) => group === name)
              .map(([, id, title, icon]) => (
                <Row
                  key={id}
                  icon={icon}
                  title={<span aria-current={id === current}>{title}</span>}
                  value={attention(id)}
                  to={placeOf("settings", id)}
                />
              ))}
          </List>
        </Section>
      ))}
    </>
  );
}

function NoSuchPage() {
  return (
    <EmptyState icon={Compass} title="There is no such page">
      The link is mistyped, or the page is for admins.
    </EmptyState>
  );
}

export default function Settings({ path }: ScreenProps) {
  const sections = SECTIONS.filter(([group]) => group !== "Admin" || session.value?.user.admin);
  const [id = roomForPane.value ? "machine" : undefined, ...rest] = path;
  if (!id)
    return (
      <Screen title="Settings">
        <Menu sections={sections} />
      </Screen>
    );
  const [, , title = "Settings", , Page = NoSuchPage] = sections.find((section) => section[1] === id) ?? [];
  return (
    <div class="panes settings">
      {roomForPane.value && (
        <SidePane title="Settings">
          <Menu sections={sections} current={id} />
        </SidePane>
      )}
      <Screen key={path.join("/")} title={title} back={placeOf("settings", ...path.slice(0, -1))}>
        <Page path={rest} />
      </Screen>
    </div>
  );
}
