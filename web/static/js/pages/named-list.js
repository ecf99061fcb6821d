// A live list of named things, such as schedules or tenants, with a search box. The API cannot search them, so this does.

import { asTenant } from "../api.js";
import { fill, h, show, sync } from "../dom.js";
import { number } from "../format.js";
import { button, empty, searchBox, table } from "../parts.js";
import { remember } from "../routes.js";
import { liveSearch } from "../search.js";

const PAGE = 100;
const MOST_SEARCHED = 10_000;
const LIVE_MS = 5000;

/**
 * Lists the items of `GET /v1/<noun>s`. `textsOf(item)` gives what the search covers, `none()` is shown if there is no
 * item, and `rows` are the options of `sync`. Returns `{ node, reload }`.
 */
export function namedList({ params, place, signal }, { noun, columns, textsOf, none, ...rows }) {
  let text = params.text ?? "";
  place.rows ??= PAGE;
  const [body, nothing, partial] = [h("tbody"), h("div"), h("p.blank")];
  const grid = table(columns, body);
  const more = button(".quiet.more", () => ((place.rows += PAGE), search.reload()), "Show more");
  const filters = h("div.filters", searchBox(`Search ${noun}s`, text, find));
  grid.hidden = more.hidden = partial.hidden = filters.hidden = true;

  async function load(stop) {
    const part = text.toLowerCase();
    const items = await asTenant(null, stop).list(`${noun}s`, {}, part ? MOST_SEARCHED : place.rows);
    const found = items.filter((item) => textsOf(item).some((each) => each?.toLowerCase().includes(part)));
    const hasMore = part ? found.length > place.rows : items.more;
    sync(body, found.slice(0, place.rows), rows);
    if (!hasMore && document.activeElement === more) body.lastChild?.querySelector("a").focus();
    [grid.hidden, more.hidden] = [!found.length, !hasMore];
    if (part || items.length) filters.hidden = false;
    fill(partial, `The search covers the first ${number(items.length)} ${noun}s.`).hidden = !(part && items.more);
    show(
      nothing,
      !found.length && { searched: Boolean(part) },
      part ? () => empty("search", `No ${noun} matches`) : none,
    );
  }

  function find(typed) {
    [text, place.rows] = [typed.trim(), PAGE];
    remember({ text });
    search.changed();
  }

  const search = liveSearch(signal, h("div.card.listing", grid, nothing, partial, more), load, () => LIVE_MS);
  return { node: [filters, search.node], reload: search.reload };
}
