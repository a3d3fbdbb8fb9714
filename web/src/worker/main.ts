/** The service worker: keeps one whole build for offline starts, and shows push messages. */
declare const self: ServiceWorkerGlobalScope;
declare const BUILD_ID: string;
declare const BUILD_FILES: string[];

interface Notice {
  title: string;
  body: string;
  place: string;
  tag: string;
}

const CACHE_PREFIX = "roost-";
const CACHE = CACHE_PREFIX + BUILD_ID;

// A build is cached whole or not at all, so a page never mixes two versions.
self.addEventListener("install", (event) => {
  event.waitUntil(caches.open(CACHE).then((cache) => cache.addAll(BUILD_FILES)));
});

self.addEventListener("activate", (event) => {
  event.waitUntil(dropOtherBuilds().then(() => self.clients.claim()));
});

// The page decides when a new build takes over, because it knows whether the user is busy.
self.addEventListener("message", (event) => {
  if (event.data?.type === "activate") event.waitUntil(self.skipWaiting());
});

self.addEventListener("fetch", (event) => {
  const url = new URL(event.request.url);
  if (event.request.method !== "GET" || url.origin !== location.origin || !BUILD_FILES.includes(url.pathname)) return;
  const kept = caches.match(url.pathname, { cacheName: CACHE, ignoreVary: true });
  event.respondWith(kept.then((response) => response ?? fetch(event.request)));
});

self.addEventListener("push", (event) => event.waitUntil(show(readNotice(event.data))));

// Only a page has the token with which to give the server a new subscription.
self.addEventListener("pushsubscriptionchange", (event) => {
  const body = "Open roost to go on getting them.";
  event.waitUntil(show({ title: "Notifications have stopped", body, place: "/", tag: "subscription" }));
});

self.addEventListener("notificationclick", (event) => {
  event.notification.close();
  event.waitUntil(openPlace(event.notification.data?.place ?? "/"));
});

function show({ title, body, place, tag }: Notice): Promise<void> {
  // A notification that replaces one with the same tag is silent without `renotify`, which needs a tag.
  const options = { body, tag, renotify: tag !== "", data: { place }, icon: "/icon-192.png", badge: "/icon-badge.png" };
  return self.registration.showNotification(title, options);
}

async function dropOtherBuilds(): Promise<void> {
  const others = (await caches.keys()).filter((name) => name.startsWith(CACHE_PREFIX) && name !== CACHE);
  await Promise.all(others.map((name) => caches.delete(name)));
}

/** Browsers cancel a subscription whose pushes show nothing, so even an unreadable one becomes a notice. */
function readNotice(data: PushMessageData | null): Notice {
  let sent: Partial<Record<keyof Notice, unknown>> = {};
  try {
    sent = data?.json() ?? {};
  } catch {
    sent = { body: data?.text() };
  }
  const text = (value: unknown) => (typeof value === "string" ? value : "");
  const place = text(sent.place);
  return {
    title: text(sent.title) || "roost",
    body: text(sent.body),
    place: place.startsWith("/") ? place : "/",
    tag: text(sent.tag),
  };
}

async function openPlace(place: string): Promise<void> {
  const pages = await self.clients.matchAll({ type: "window", includeUncontrolled: true });
  const page = pages.find(({ url }) => !new URL(url).hash.startsWith("#share="));
  if (page) {
    page.postMessage({ type: "open", place });
    await page.focus();
  } else {
    await self.clients.openWindow(`/#${place}`);
  }
}

export {};
