/** The images of one entry. Pages leave their data out, so it is fetched when they scroll into view. */
import { useEffect, useRef, useState } from "preact/hooks";
import { conversationUrl } from "../agent/conversations";
import { api } from "../core/api";
import { feedEpoch } from "../core/feed";
import type { Delivered, ToolFinished } from "../core/shapes.generated";
import { Sheet } from "../ui";

/** With `answer` they are the agent's, and stand on its side. */
export function Images({ conversationId, seq, answer }: { conversationId: string; seq: number; answer?: boolean }) {
  const box = useRef<HTMLDivElement>(null);
  const [sources, setSources] = useState<string[]>();
  const [enlarged, setEnlarged] = useState<string>();
  useEffect(() => {
    if (sources || !box.current) return;
    const load = async () => {
      const { event } = await api.get<{ event: Delivered | ToolFinished }>(
        conversationUrl(conversationId, `/events/${seq}`),
      );
      setSources(event.images.map(({ media_type, data }) => `data:${media_type};base64,${data}`));
    };
    const watcher = new IntersectionObserver((seen) => {
      if (!seen.some(({ isIntersecting }) => isIntersecting)) return;
      watcher.disconnect();
      load().catch(console.warn);
    });
    watcher.observe(box.current);
    return () => watcher.disconnect();
  }, [conversationId, seq, sources, feedEpoch.value]);
  return (
    <div class={answer ? "images images-answer" : "images"} ref={box}>
      {sources?.map((source, index) => (
        <button key={index} type="button" onClick={() => setEnlarged(source)}>
          <img src={source} alt={`Attachment ${index + 1}`} />
        </button>
      ))}
      {enlarged && (
        <Sheet title="Image" onClose={() => setEnlarged(undefined)}>
          <img class="image-enlarged" src={enlarged} alt="Enlarged" />
        </Sheet>
      )}
    </div>
  );
}
