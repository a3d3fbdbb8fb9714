/** The chat: `/chat`, `/chat/ID` and `/chat/ID/changes`, beside the list of conversations where there is room. */
import { SquarePen } from "lucide";
import { useRecentConversations } from "../agent/conversations";
import { navigate, type ScreenProps } from "../core/router";
import { IconButton, Loaded } from "../ui";
import { roomForPane, SidePane } from "../ui/side-pane";
import { ChangesScreen } from "./changes";
import { ConversationScreen } from "./conversation";
import { HomeScreen } from "./home";
import { ConversationList } from "./list";
import "./list.css";

export default function Chat({ path: [id, view] }: ScreenProps) {
  const conversations = useRecentConversations();
  const pane = roomForPane.value && (
    <SidePane
      title="Chat"
      action={<IconButton icon={SquarePen} label="New conversation" onClick={() => navigate("/chat")} />}
    >
      <Loaded resource={conversations}>
        {(all) => (
          <>
            <ConversationList recent={conversations} current={id} />
            {!all.length && !id && <p class="section-note">Your conversations will be listed here.</p>}
          </>
        )}
      </Loaded>
    </SidePane>
  );
  return (
    <div class="panes">
      {pane}
      {!id ? (
        <HomeScreen conversations={conversations} listed={!pane} />
      ) : view === "changes" ? (
        <ChangesScreen key={id} id={id} />
      ) : (
        <ConversationScreen key={id} id={id} />
      )}
    </div>
  );
}
