/** What this device keeps of a review: comments and texts that are not sent yet, and which files were read. */
import type { ChangedFile } from "../../core/shapes.generated";
import { stored } from "../../core/stored";
import type { Line } from "../../ui/diff";

const KEPT = 20;
const QUOTED_CHARS = 300;

export interface Comment {
  path: string;
  /** As it was shown, so the comment keeps its meaning when the file changes. None for the whole file. */
  line?: Line;
  text: string;
}

export interface Review {
  comments: Comment[];
  /** For each comparison and file, the version that was read. */
  read: Record<string, string>;
  commitMessage: string;
  pullRequest: { branch: string; title: string; body: string } | null;
}

const BLANK: Review = { comments: [], read: {}, commitMessage: "", pullRequest: null };

const reviews = stored<[conversationId: string, review: Review][]>("chat.reviews", []);

export function reviewOf(id: string): Review {
  return reviews.value.find(([each]) => each === id)?.[1] ?? BLANK;
}

/** Old reviews are dropped, unless they hold words of the user's. */
export function amend(id: string, change: (review: Review) => Partial<Review>): void {
  const others = reviews.value.filter(([each]) => each !== id);
  const kept = others.filter(
    ([, old], index) => index > others.length - KEPT || old.comments.length || old.commitMessage || old.pullRequest,
  );
  reviews.value = [...kept, [id, { ...reviewOf(id), ...change(reviewOf(id)) }]];
}

export type Reading = "unread" | "read" | "changed";

export function readingOf(id: string, base: string, { path, version }: ChangedFile): Reading {
  const seen = reviewOf(id).read[`${base} ${path}`];
  return seen === undefined ? "unread" : seen === version ? "read" : "changed";
}

export function noteRead(id: string, base: string, { path, version }: ChangedFile): void {
  amend(id, ({ read }) => ({ read: { ...read, [`${base} ${path}`]: version } }));
}

/** For files that are no longer among the uncommitted ones. */
export function forgetRead(id: string, files: ChangedFile[]): void {
  const gone = new Set(files.map(({ path }) => `head ${path}`));
  amend(id, ({ read }) => ({ read: Object.fromEntries(Object.entries(read).filter(([key]) => !gone.has(key))) }));
}

export function placeOfComment({ path, line }: Omit<Comment, "text">): string {
  return line ? `${path}:${line.number}${line.sign === "-" ? " (a removed line)" : ""}` : path;
}

/** Plain text, which any agent can read. */
export function commentsAsMessage(comments: Comment[], directory: string): string {
  const parts = comments.map((comment) => {
    const quoted = comment.line?.text.trim().slice(0, QUOTED_CHARS);
    return [placeOfComment(comment), quoted && `> ${quoted}`, comment.text].filter(Boolean).join("\n");
  });
  return [`My comments on the changes in ${directory}:`, ...parts].join("\n\n");
}

export function folderOf(path: string): string {
  return path.slice(0, path.lastIndexOf("/") + 1);
}

export function nameOf(path: string): string {
  return path.slice(folderOf(path).length);
}
