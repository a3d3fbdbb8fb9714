/** Stands in for the `<style>` elements of xterm.js, which the content security policy would block. */

class AdoptedStyle extends HTMLElement {
  private readonly sheet = new CSSStyleSheet();

  override get textContent(): string {
    return "";
  }

  override set textContent(css: string | null) {
    this.sheet.replaceSync(css ?? "");
  }

  connectedCallback(): void {
    document.adoptedStyleSheets = [...document.adoptedStyleSheets, this.sheet];
  }

  disconnectedCallback(): void {
    document.adoptedStyleSheets = document.adoptedStyleSheets.filter((sheet) => sheet !== this.sheet);
  }
}

// build/xterm-styles.mjs makes xterm.js ask for this name.
customElements.define("adopted-style", AdoptedStyle);
