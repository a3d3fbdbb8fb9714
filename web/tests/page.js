/** As much of a page as the app's modules touch when they are imported. Import it before them. */
const storage = new Map();

Object.assign(globalThis, {
  addEventListener() {},
  document: { hidden: false, addEventListener() {} },
  location: { hash: "" },
  matchMedia: () => ({ matches: false, addEventListener() {} }),
  localStorage: {
    getItem: (key) => storage.get(key) ?? null,
    setItem: (key, text) => storage.set(key, text),
    removeItem: (key) => storage.delete(key),
  },
});
