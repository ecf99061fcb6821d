// The timeline. Only a stretch of it is in the document, so its cost does not grow with the job.

import { fill, h, sync } from "../dom.js";
import { number } from "../format.js";
import { icon } from "../icons.js";
import { entry } from "./entries.js";
import { callHolds, entryHolds, markMatches } from "./search.js";

const STRETCH = 60;
const OPENED = 10; // how many of a search's results open to their match
const ORDER = "airwing.timeline";

export function timeline(page) {
  const { story } = page;
  let newestFirst = localStorage.getItem(ORDER) === "newest";
  let [size, query] = [STRETCH, ""];
  let anchor = null; // the entry that the stretch begins at, if not the first
  const rows = h("ol.timeline");
  const nothing = h("p.blank");
  const back = h("button.quiet.more", { onclick: () => (change(() => (anchor = null)), focusOn(0)) });
  const more = h("button.quiet.more", { onclick: () => ((size += STRETCH), draw(), focusOn(size - STRETCH)) });
  const order = h("button.quiet.small", { onclick: () => change(reverse) });
  const tally = h("small", { role: "status" });
  const oninput = () => change(() => ((query = search.value.trim().toLowerCase()), (anchor = null)));
  const search = h("input.small", {
    type: "search",
    placeholder: "Search the timeline",
    "aria-label": "Search the timeline",
    oninput,
  });

  function change(apply) {
    apply();
    size = STRETCH;
    draw();
  }

  function reverse() {
    [newestFirst, anchor] = [!newestFirst, null];
    localStorage.setItem(ORDER, newestFirst ? "newest" : "oldest");
  }

  /** An entry as a search's result: open at the calls that match, with long texts shown as far as the match. */
  function opened(item) {
    const node = entry(item, page, (call) => callHolds(call, query));
    for (const long of node.querySelectorAll(".long")) {
      if (!node.textContent.toLowerCase().includes(query)) long.querySelector(":scope > .link").click();
    }
    return node;
  }

  /** The button that was pressed may have gone, and the focus with it. */
  const focusOn = (index) => Object.assign(rows.children[index], { tabIndex: -1 }).focus();

  function draw() {
    let items = query ? story.entries.filter((item) => entryHolds(item, query, story)) : story.entries;
    if (newestFirst) items = items.toReversed();
    const start = Math.max(0, items.indexOf(anchor));
    const left = items.length - start - size;
    const opens = new Set(query ? items.slice(0, OPENED) : []);
    sync(rows, items.slice(start, start + size), {
      key: (item) => item.id,
      version: (item) => `${item.version} ${opens.has(item) ? query : ""}`,
      render: (item) => (opens.has(item) ? opened(item) : entry(item, page)),
    });
    markMatches(rows, query);
    fill(tally, query && `${number(items.length)} found`);
    fill(order, icon("sort"), newestFirst ? "Newest first" : "Oldest first");
    fill(back, newestFirst ? "Back to the newest" : "Back to the start").hidden = start === 0;
    fill(more, `Show ${newestFirst ? "earlier" : "later"} entries (${number(left)} more)`).hidden = left <= 0;
    fill(nothing, query ? "Nothing in the timeline holds that text." : "Nothing has happened yet.").hidden =
      items.length > 0;
  }

  // Markdown arrives later, and calls open: their text is marked too.
  const changes = new MutationObserver(() => query && markMatches(rows, query));
  changes.observe(rows, { childList: true, subtree: true });

  return {
    node: h("div", back, rows, nothing, more),
    tools: h("div.row", tally, search, order),
    draw,
    showFrom(step) {
      change(() => ((query = search.value = ""), (anchor = step)));
      rows.querySelector("button").focus();
    },
  };
}
