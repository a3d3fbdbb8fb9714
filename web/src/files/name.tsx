/** A file's name on one line. If it does not fit it is cut in the middle, since names often differ only at the end. */
const END_CHARACTERS = 12;
const letters = new Intl.Segmenter();

export function Name({ of: name }: { of: string }) {
  const all = Array.from(letters.segment(name), ({ segment }) => segment);
  const cut = Math.max(Math.ceil(all.length / 2), all.length - END_CHARACTERS);
  // The halves are drawn by CSS, so that screen readers and the page's search get the name in one piece.
  return (
    <span class="files-name" title={name}>
      <span class="visually-hidden">{name}</span>
      <span aria-hidden="true" data-text={all.slice(0, cut).join("")} />
      <span aria-hidden="true" data-text={all.slice(cut).join("")} />
    </span>
  );
}

/** For a screen's header, whose own title is there for screen readers. */
export function NameHeading({ of }: { of: string }) {
  return (
    <div class="files-heading" aria-hidden="true">
      <Name of={of} />
    </div>
  );
}
