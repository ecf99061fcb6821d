// Keeps a person's place in each entry of the tab's history, so that Back and a refresh return to it.

const PLACES = "airwing.places";
const MOST_PLACES = 50;
const PATIENCE_MS = 10_000; // for the page to grow back to what it was

history.scrollRestoration = "manual"; // the browser would scroll before the page has its rows

let shown = null; // the place in the page that is on the screen

const stored = () => JSON.parse(sessionStorage.getItem(PLACES)) ?? [];

/** The place in this entry of the history: `{ entry, scroll, focus, top }` and whatever its page has added. */
export function savedPlace() {
  if (!history.state?.entry) history.replaceState({ entry: Math.random() }, "");
  const { entry } = history.state;
  return stored().find((place) => place.entry === entry) ?? { entry };
}

export function leavePlace(main) {
  if (!shown) return;
  const active = document.activeElement;
  const focus = main.contains(active) ? selectorOf(active) : null;
  const { top } = active.getBoundingClientRect();
  const place = { ...shown, scroll: scrollY, focus, top: top >= 0 && top < innerHeight ? top : null };
  const others = stored().filter(({ entry }) => entry !== place.entry);
  shown = null;
  try {
    sessionStorage.setItem(PLACES, JSON.stringify([...others, place].slice(-MOST_PLACES)));
  } catch {} // the storage is full of drafts, which matter more
}

/** How to find a link, or a field of a draft, in the page when it has been drawn again. */
function selectorOf(node) {
  const is = (name, of = node) => `[${name}="${CSS.escape(of.getAttribute(name))}"]`;
  if (node.matches("a[href]")) return `a${is("href")}`;
  return node.matches("[data-draft] [name]") ? `${is("data-draft", node.form)} ${is("name")}` : null;
}

/**
 * Scrolls back as the page fills, until the person does anything. The link that they followed goes to where it was in
 * the window, even if rows have arrived above it.
 */
export function returnTo(place, main, signal) {
  shown = place;
  if (!place.scroll && !place.focus) return;
  const done = new AbortController();
  const stop = AbortSignal.any([signal, done.signal, AbortSignal.timeout(PATIENCE_MS)]);
  const growth = new ResizeObserver(() => {
    const node = place.focus && main.querySelector(place.focus);
    if (node && place.top !== null) scrollBy(0, node.getBoundingClientRect().top - place.top);
    else scrollTo(0, place.scroll);
    node?.focus({ preventScroll: true });
    if (place.focus ? node : scrollY >= place.scroll - 1) done.abort();
  });
  growth.observe(main);
  stop.addEventListener("abort", () => growth.disconnect());
  for (const type of ["wheel", "pointerdown", "keydown"]) addEventListener(type, () => done.abort(), { signal: stop });
}
