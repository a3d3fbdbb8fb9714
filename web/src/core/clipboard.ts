/** Copies text, also on plain HTTP, where browsers withhold the clipboard API. */

/** Call it from a tap or a key press. Throws when the browser refuses. */
export async function copyText(text: string): Promise<void> {
  if (navigator.clipboard) return navigator.clipboard.writeText(text);
  const supply = (event: ClipboardEvent) => {
    event.clipboardData?.setData("text/plain", text);
    event.preventDefault();
    event.stopPropagation();
  };
  addEventListener("copy", supply, true);
  const copied = document.execCommand("copy");
  removeEventListener("copy", supply, true);
  if (!copied) throw new Error("The browser refused to copy. Select the text and copy it by hand.");
}
