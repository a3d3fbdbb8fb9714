// Runs first in a preview's pages, and sends what they ask of localhost:PORT to that port of the machine.
// It goes by way of the page's own origin, which needs no second sign-in, certificate or preflight.
const leadIntoMachine = (ownPort, neighbours) => {
  document.currentScript?.remove(); // A framework that takes over the whole document must find it as it was sent.
  const installed = Symbol.for("roost.localhost");
  if (window[installed]) return;
  window[installed] = true;

  const LOOPBACK = ["localhost", "127.0.0.1", "[::1]", "0.0.0.0"];
  const ATTRIBUTES = ["src", "href", "action", "poster"];

  /** The machine's port that `url` means. A call with cookies gets into a neighbour by itself. */
  const portOf = (url, withCookies) => {
    const origin = url.origin.replace(/^ws/, "http");
    if (!/^(http|ws)s?:$/.test(url.protocol) || url.host === location.host) return null;
    if (origin in neighbours) return withCookies ? null : neighbours[origin];
    if (url.hostname === location.hostname) return Number(url.port);
    return LOOPBACK.includes(url.hostname) && origin.startsWith("http:") ? Number(url.port || 80) : null;
  };

  const lead = (address, withCookies) => {
    let url;
    try {
      url = new URL(address, document.baseURI);
    } catch {
      return address;
    }
    const port = portOf(url, withCookies);
    if (!port) return address;
    const origin = url.protocol.startsWith("ws") ? location.origin.replace(/^http/, "ws") : location.origin;
    return `${origin}${port === ownPort ? "" : `/.roost/port/${port}`}${url.pathname}${url.search}${url.hash}`;
  };

  const { fetch } = window;
  window.fetch = async (input, options) => {
    const given = input instanceof Request;
    const address = given ? input.url : input;
    const led = lead(address, (options?.credentials ?? input?.credentials) === "include");
    if (led === address) return fetch(input, options);
    // A request's address is fixed, and only some browsers send a body that is a stream.
    const request = new Request(input, options);
    const { method, headers, signal, cache, redirect, integrity, keepalive } = request;
    const body = ["GET", "HEAD"].includes(method) ? null : await request.arrayBuffer();
    return fetch(led, { method, headers, signal, cache, redirect, integrity, keepalive, body });
  };

  const leadArgument = (owner, name, index, withCookies) => {
    const change = (all) => all.map((each, at) => (at === index ? lead(each, withCookies(all)) : each));
    owner[name] = new Proxy(owner[name], {
      apply: (original, self, all) => Reflect.apply(original, self, change(all)),
      construct: (original, all, kind) => Reflect.construct(original, change(all), kind),
    });
  };
  leadArgument(XMLHttpRequest.prototype, "open", 1, () => false); // It is told of cookies only after `open`.
  leadArgument(window, "EventSource", 0, ([, options]) => options?.withCredentials);
  leadArgument(window, "WebSocket", 0, () => true);
  leadArgument(Navigator.prototype, "sendBeacon", 0, () => true);
  leadArgument(window, "open", 0, () => true);

  const leadElement = (element) => {
    for (const name of ATTRIBUTES) {
      const address = element.getAttribute(name);
      const led = address && lead(address, true);
      if (led !== address) element.setAttribute(name, led);
    }
  };
  const selector = ATTRIBUTES.map((name) => `[${name}*="//"]`).join();
  new MutationObserver((changes) => {
    for (const { type, target, addedNodes } of changes) {
      for (const node of type === "attributes" ? [target] : addedNodes) {
        if (node instanceof Element) [node, ...node.querySelectorAll(selector)].forEach(leadElement);
      }
    }
  }).observe(document, { subtree: true, childList: true, attributeFilter: ATTRIBUTES });
};
