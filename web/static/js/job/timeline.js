// The timeline. Only a stretch of it is in the document, so its cost does not grow with the job.

import { fill, h, sync } from "../dom.js";
import { number } from "../format.js";
import { icon } from "../icons.js";
import { entry } from "./entries.js";

const STRETCH = 60;

export function timeline(page, newestFirst) {
  const { story } = page;
  let [size, query] = [STRETCH, ""];
  let anchor = null; // the entry that the stretch begins at, if not the first
  const rows = h("ol.timeline");
  const nothing = h("p.blank");
  const back = h("button.quiet.more", { onclick: () => (change(() => (anchor = null)), focusOn(0)) });
  const more = h("button.quiet.more", { onclick: () => ((size += STRETCH), draw(), focusOn(size - STRETCH)) });
  const order = h("button.quiet.small", { onclick: () => change(() => (newestFirst = !newestFirst)) });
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

  /** The button that was pressed may have gone, and the focus with it. */
  const focusOn = (index) => Object.assign(rows.children[index], { tabIndex: -1 }).focus();

  function draw() {
    let items = query ? story.entries.filter((item) => textOf(item).includes(query)) : story.entries;
    if (newestFirst) items = items.toReversed();
    const start = Math.max(0, items.indexOf(anchor));
    const left = items.length - start - size;
    sync(rows, items.slice(start, start + size), {
      key: (item) => item.id,
      version: (item) => item.version,
      render: (item) => entry(item, page),
    });
    fill(order, icon("sort"), newestFirst ? "Newest first" : "Oldest first");
    fill(back, newestFirst ? "Back to the newest" : "Back to the start").hidden = start === 0;
    fill(more, `Show ${newestFirst ? "earlier" : "later"} entries (${number(left)} more)`).hidden = left <= 0;
    fill(nothing, query ? "Nothing in the timeline holds that text." : "Nothing has happened yet.").hidden =
      items.length > 0;
  }

  return {
    node: h("div", back, rows, nothing, more),
    tools: h("div.row", search, order),
    draw,
    showFrom(step) {
      change(() => ((query = search.value = ""), (anchor = step)));
      rows.querySelector("button").focus();
    },
  };
}

function textOf(item) {
  if (item.searched?.version !== item.version) {
    const calls =
      item.calls?.flatMap((call) => [call.name, JSON.stringify(call.arguments), call.result?.content]) ?? [];
    const parts = item.reply ? [`step ${item.number}`, item.reply.content, ...calls] : [item.text, item.body];
    item.searched = { version: item.version, text: parts.join("\n").toLowerCase() };
  }
  return item.searched.text;
}
