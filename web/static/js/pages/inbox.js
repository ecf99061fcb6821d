// Every approval and question that waits for a person, oldest first.

import { asTenant } from "../api.js";
import { fill, h, show } from "../dom.js";
import { count, number } from "../format.js";
import { holdWithin } from "../guard.js";
import { button, empty, heading, searchBox } from "../parts.js";
import { pendingList } from "../pending.js";
import { remember } from "../routes.js";
import { liveSearch } from "../search.js";

const PAGE = 50;
const LIVE_MS = 1500;

export function inboxPage({ params, place, signal }) {
  let text = params.text ?? "";
  let cards = null; // of one search: { text, list, end }
  let firstNew = null; // after "Show more", the position of the card that gets the focus
  place.jobs ??= PAGE;
  const [holder, nothing, tally] = [h("div"), h("div"), h("span.soft")];
  const more = button("", showMore, "Show more calls");

  function showMore() {
    place.jobs += PAGE;
    firstNew = cards.list.node.children.length;
    search.reload();
  }

  async function load(stop) {
    const jobs = await asTenant(null, stop).list("inbox", { text }, place.jobs);
    const replaces = cards && cards.text !== text;
    if (replaces) cards.end.abort();
    if (replaces || !cards) {
      const end = new AbortController();
      cards = { text, end, list: pendingList(AbortSignal.any([signal, end.signal])) };
      fill(holder, cards.list.node);
    }
    const { node } = cards.list;
    cards.list.show(jobs);
    if (replaces) holdWithin(node);
    if (firstNew !== null && document.activeElement === more) node.children[firstNew]?.focus({ preventScroll: true });
    firstNew = null;
    show(nothing, !node.hasChildNodes() && { text }, noCalls);
    more.hidden = !jobs.more;
    const isCounted = jobs.more && jobs.total && !text; // the total takes no account of a search
    fill(tally, isCounted && `The first ${number(jobs.length)} of ${count(jobs.total, "waiting job")}`);
  }

  function find(typed) {
    [text, place.jobs] = [typed.trim(), PAGE];
    remember({ text });
    search.changed();
  }

  more.hidden = true;
  const search = liveSearch(signal, [holder, nothing, h("div.paging", tally, more)], load, () => LIVE_MS);
  const clear = button("", () => cards?.list.clearDecided(), "Clear decided");
  return h(
    "div.narrow",
    heading("Inbox", "Approvals and questions, oldest first."),
    h("div.filters", searchBox("Search the calls", text, find), clear),
    search.node,
  );
}

function noCalls({ text }) {
  const searched = h(
    "p",
    "The search covers a job's title, session, agent and tenant, and a call's tool and arguments.",
  );
  const about = h(
    "p",
    "Calls to a tool with ",
    h("code", "needs_approval=True"),
    " land here, and so do an agent's questions. A job that waits holds no worker.",
  );
  return h(
    "div.card",
    text ? empty("search", "No call matches", searched) : empty("inbox", "Nothing waits for you", about),
  );
}
