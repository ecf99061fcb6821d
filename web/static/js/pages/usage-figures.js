// Sums of usage, and how they are written. A model with no known price is never written as costing nothing.

import { h } from "../dom.js";
import { compact, dollars, number, tokensOf } from "../format.js";
import { button, table } from "../parts.js";

const FIRST_ROWS = 31;
const SUMMED = ["calls", "input_tokens", "cached_tokens", "cache_write_tokens", "output_tokens", "unpriced_tokens"];
const NANO = 1e9;
const money = new Intl.NumberFormat("en", { style: "currency", currency: "USD" });

export const DIMENSIONS = { day: "Day", agent: "Agent", model: "Model", mode: "Mode", tenant: "Tenant" };

export function total(rows) {
  const sum = (valueOf) => rows.reduce((sum, row) => sum + valueOf(row), 0);
  const counts = Object.fromEntries(SUMMED.map((name) => [name, sum((row) => row[name])]));
  return { ...counts, known_cost: sum((row) => Math.round(row.known_cost * NANO)) / NANO };
}

const shortDollars = (cost) => (cost >= 1000 ? money.format(cost) : dollars(cost));

function costOf({ known_cost, unpriced_tokens }, write = shortDollars) {
  if (!unpriced_tokens) return write(known_cost);
  return known_cost ? `${write(known_cost)} + unpriced` : "Unpriced";
}

export const MEASURES = {
  cost: {
    name: "Cost",
    valueOf: (row) => row.known_cost,
    write: (row) => costOf(row),
    tick: (value) => `$${value >= 1000 ? compact(value) : value.toLocaleString("en", { maximumFractionDigits: 9 })}`,
    lacks: (row) => row.unpriced_tokens > 0,
  },
  tokens: {
    name: "Tokens",
    valueOf: tokensOf,
    write: (row) => compact(tokensOf(row)),
    tick: compact,
    lacks: () => false,
  },
};

/** What a row is called. Usage with no tenant is the operator's, and embeddings outside a job have no agent or mode. */
export const nameOf = (row, by) => row[by] ?? (by === "tenant" ? "No tenant" : "Outside a job");

export const dayName = (day, more) =>
  new Date(day).toLocaleDateString("en", { month: "short", day: "numeric", timeZone: "UTC", ...more });

/** Every digit that is stored. The costs share one number of decimals, so that they line up. */
export function exactTable(rows, by) {
  const sum = total(rows);
  const needed = (row) => row.known_cost.toFixed(9).replace(/0+$/, "").split(".")[1].length;
  const digits = rows.reduce((most, row) => Math.max(most, needed(row)), 2);
  const exact = (cost) =>
    `$${cost.toLocaleString("en", { minimumFractionDigits: digits, maximumFractionDigits: digits })}`;
  const counts = [
    ["Calls", "calls"],
    ["Input tokens", "input_tokens"],
    ["Read from cache", "cached_tokens"],
    ["Written to cache", "cache_write_tokens"],
    ["Output tokens", "output_tokens"],
    ["Unpriced tokens", "unpriced_tokens"],
  ].filter(([, name]) => sum[name] > 0);
  const line = (name, row) =>
    h(
      "tr",
      h("th", { scope: "row" }, h("bdi.line", { title: name }, name)),
      h("td.figure", row.unpriced_tokens && !row.known_cost ? "Unpriced" : exact(row.known_cost)),
      counts.map(([, name]) => h("td.figure", number(row[name]))),
    );
  const lines = (some) => some.map((row) => line(nameOf(row, by), row));
  const body = h("tbody", lines(rows.slice(0, FIRST_ROWS)));
  const columns = [sum.unpriced_tokens ? "Known cost" : "Cost", ...counts.map(([name]) => name)];
  const grid = table(
    [[DIMENSIONS[by]], ...columns.map((name) => [name, "figure"])],
    [body, h("tfoot", line("Total", sum))],
  );
  Object.assign(grid, { tabIndex: 0, role: "region", ariaLabel: `Usage by ${by}` });
  const showAll = () => (
    body.append(...lines(rows.slice(FIRST_ROWS))),
    grid.focus({ preventScroll: true }),
    more.remove()
  );
  const more = rows.length > FIRST_ROWS && button(".quiet.more", showAll, `Show all ${number(rows.length)} rows`);
  return h("div.usage-table", grid, more);
}
