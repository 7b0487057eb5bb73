// The view of the records lives in the address, after the #, so that each has a link.

const VIEW_KEYS = ["search", "show", "cause", "source", "having", "request", "record", "page"];

/** Whether an address names a view of the records, and not a place on the page. */
export const namesView = (hash) => hash.includes("=");

/** Every key of the view; those that the address leaves out are "". */
export function currentView() {
  const given = new URLSearchParams(location.hash.slice(1));
  return Object.fromEntries(VIEW_KEYS.map((key) => [key, given.get(key) ?? ""]));
}

export function addressOf(view) {
  const given = new URLSearchParams(Object.entries(view).filter(([, value]) => value));
  return `#${given.toString() || "show="}`;
}
