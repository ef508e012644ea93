// Keeps the scroll and the focus of each entry in the history. The browser would
// restore the scroll before a page has its content, so it does that only for a reload.
addEventListener("pageshow", () => (history.scrollRestoration = "manual"));
addEventListener("pagehide", () => (history.scrollRestoration = "auto"));

const places = new Map();
let entry;

function remember() {
  const focused = document.activeElement;
  const attribute = ["id", "name", "href"].find((key) => focused.hasAttribute(key));
  const focus = attribute && `[${attribute}="${CSS.escape(focused.getAttribute(attribute))}"]`;
  places.set(entry, { scroll: scrollY, focus });
}

// Notes the place on the page that is still shown, and returns the one that the new entry had, if any.
export function leavePlace() {
  remember();
  entry = history.state ?? Math.random();
  history.replaceState(entry, "");
  return places.get(entry);
}

export function returnTo({ scroll, focus }) {
  if (focus) document.querySelector(focus)?.focus({ preventScroll: true });
  scrollTo(0, scroll);
}
