/** Writing a comment on a line, and sending the comments to the agent. */
import { ChevronDown, ChevronUp, Trash2 } from "lucide";
import { useState } from "preact/hooks";
import { count } from "../../core/format";
import { reveal } from "../../core/reveal";
import { Button, Form, IconButton, keepFocus, List, Row, Sheet, TextArea } from "../../ui";
import { type Line, Lines } from "../../ui/diff";
import { tellAgent } from "./git";
import { amend, type Comment, commentsAsMessage, nameOf, placeOfComment, reviewOf } from "./review";

export function sendComments(id: string, directory: string): void {
  tellAgent(id, commentsAsMessage(reviewOf(id).comments, directory));
  amend(id, () => ({ comments: [] }));
}

interface CommentSheetProps {
  id: string;
  directory: string;
  path: string;
  /** As they were at the tap. */
  lines: Line[];
  /** The index of the line, or -1 for the whole file. */
  start: number;
  onClose(): void;
}

/** Closing it keeps what was written. The arrows mend a tap that missed, and reach a line by keyboard. */
export function CommentSheet({ id, directory, path, lines, start, onClose }: CommentSheetProps) {
  const [at, setAt] = useState(start);
  const [text, setText] = useState("");
  const line = lines[at];
  const above = lines.findLastIndex((each, index) => index < at && each.number);
  const below = lines.findIndex((each, index) => index > at && each.number);
  const keep = () => {
    if (text.trim()) amend(id, ({ comments }) => ({ comments: [...comments, { path, line, text: text.trim() }] }));
    onClose();
  };
  const send = () => {
    keep();
    sendComments(id, directory);
  };
  const waiting = reviewOf(id).comments.length;
  return (
    <Sheet title="Comment" onClose={keep}>
      <div class="comment-place">
        <span>{reveal(placeOfComment({ path, line }))}</span>
        <IconButton
          icon={ChevronUp}
          label="Line above"
          disabled={at < 0}
          onMouseDown={keepFocus}
          onClick={() => setAt(above)}
        />
        <IconButton
          icon={ChevronDown}
          label="Line below"
          disabled={below < 0}
          onMouseDown={keepFocus}
          onClick={() => setAt(below)}
        />
      </div>
      {line && (
        <div class="tool-box comment-line">
          <Lines lines={[line]} numbered />
        </div>
      )}
      <TextArea label="For the agent" rows={3} value={text} onValue={setText} autofocus />
      <div class="changes-buttons">
        <Button disabled={!text.trim()} onClick={keep}>
          Add
        </Button>
        <Button kind="primary" disabled={!text.trim()} onClick={send}>
          {waiting ? `Send all ${waiting + 1}` : "Send now"}
        </Button>
      </div>
    </Sheet>
  );
}

export function CommentList({ id, comments }: { id: string; comments: Comment[] }) {
  const remove = (gone: Comment) => amend(id, (old) => ({ comments: old.comments.filter((each) => each !== gone) }));
  return (
    <List>
      {comments.map((comment, index) => (
        <Row
          key={index}
          title={comment.text}
          detail={reveal(placeOfComment({ ...comment, path: nameOf(comment.path) }))}
          actions={<IconButton icon={Trash2} label="Remove comment" onClick={() => remove(comment)} />}
        />
      ))}
    </List>
  );
}

export function SendSheet({ id, directory, onClose }: { id: string; directory: string; onClose(): void }) {
  const { comments } = reviewOf(id);
  return (
    <Sheet title={count(comments.length, "comment")} onClose={onClose}>
      <CommentList id={id} comments={comments} />
      {comments.length > 0 && <Form submit="Send to the agent" onSubmit={() => sendComments(id, directory)} />}
    </Sheet>
  );
}
