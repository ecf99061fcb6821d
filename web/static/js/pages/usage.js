// Cost and tokens over a period: by day, and by agent, model and tenant.

import { asTenant, list } from "../api.js";
import { fill, h } from "../dom.js";
import { compact, count, number, percent, tokensOf } from "../format.js";
import { icon } from "../icons.js";
import { may } from "../me.js";
import { choice, empty, field, heading, stat } from "../parts.js";
import { href, remember } from "../routes.js";
import { input, section } from "./admin-parts.js";
import { dailyChart, ranked, ranking, seriesOf } from "./usage-chart.js";
import { dayName, DIMENSIONS, exactTable, MEASURES, nameOf, total } from "./usage-figures.js";

const DAY_MS = 86_400_000;
const MOST_DAYS = 366;
const MOST_SPLIT_ROWS = 10_000; // the server sums the period again for each page of 1,000
const PERIODS = [
  ["7", "7 days"],
  ["30", "30 days"],
  ["90", "90 days"],
  ["month", "This month"],
  ["last-month", "Last month"],
  ["custom", "Custom"],
];

const dateOf = (time) => new Date(time).toISOString().slice(0, 10);

/** The dates of a period, in UTC. */
function daysOf({ period, from, to }) {
  const now = new Date();
  const today = Date.parse(dateOf(now));
  const month = (shift) => Date.UTC(now.getUTCFullYear(), now.getUTCMonth() + shift);
  const [first, last] = {
    month: [month(0), today],
    "last-month": [month(-1), month(0) - DAY_MS],
    custom: [Date.parse(from), Date.parse(to)],
  }[period] ?? [today - (period - 1) * DAY_MS, today];
  const length = 1 + (last - first) / DAY_MS;
  if (!(length >= 1)) throw new Error("Choose a first day, and a last day that is not before it.");
  if (length > MOST_DAYS) throw new Error(`A period can have up to ${MOST_DAYS} days. This one has ${number(length)}.`);
  return Array.from({ length }, (_, index) => dateOf(first + index * DAY_MS));
}

/** The usage of one period and tenant. `rows(by)` asks the server once for each `by`. */
function reportOf(view, signal) {
  const [days, api, asked] = [daysOf(view), asTenant(view.tenant, signal), new Map()];
  const period = { since: days[0], until: dateOf(Date.parse(days.at(-1)) + DAY_MS) };
  return { days, rows: (by) => asked.get(by) ?? asked.set(by, api.list("usage", { by, ...period })).get(by) };
}

export async function usagePage({ params, signal }) {
  const tenants = may("operator") ? (await list("tenants")).map(({ name }) => name) : [];
  const among = (names, name, otherwise) => (names.includes(name) ? name : otherwise);
  const view = {
    period: among(
      PERIODS.map(([value]) => value),
      params.period,
      "30",
    ),
    from: params.from,
    to: params.to,
    tenant: may("operator") ? params.tenant : null,
    measure: among(Object.keys(MEASURES), params.measure, null),
    by: params.by,
    table: params.table,
  };
  const body = h("div.stack");
  let [report, loads] = [null, 0];

  async function load() {
    const run = ++loads;
    body.ariaBusy = "true";
    const content = await draw().catch((error) => {
      if (run === 1 && error.transient) throw error; // the router opens the page once the server is back
      report = null;
      return h(
        "div.card",
        empty(
          "alert",
          "The usage cannot be shown",
          h("p", { role: "alert" }, error.message),
          h("button", { onclick: load }, "Try again"),
        ),
      );
    });
    if (run !== loads) return;
    // The buttons are drawn again with the charts, and the focus follows them.
    const focused = body.contains(document.activeElement) && document.activeElement.closest(".choice")?.ariaLabel;
    fill(body, content).ariaBusy = null;
    if (focused) body.querySelector(`[aria-label="${focused}"] [aria-pressed=true]`)?.focus({ preventScroll: true });
  }

  function change(changes) {
    remember(Object.assign(view, changes));
    load();
  }

  function changeReport(changes) {
    report = null;
    change(changes);
  }

  async function draw() {
    const { days, rows } = (report ??= reportOf(view, signal));
    const withTenants = tenants.length > 0 && !view.tenant;
    const splits = ["agent", "model", "mode", ...(withTenants ? ["tenant"] : [])];
    const [by, tabled] = [among(splits, view.by, "agent"), among(splits, view.table, "day")];
    const ranks = ["agent", "model", withTenants ? "tenant" : "mode"];
    const [daily, groups, exact, ...ranksRows] = await Promise.all(["day", by, tabled, ...ranks].map(rows));
    if (!daily.length)
      return h(
        "div.card",
        empty(
          "usage",
          "No usage in this period",
          h("p", "Each call to a model is counted here, by its day in UTC. The totals stay when jobs are deleted."),
        ),
      );
    const sum = total(daily);
    const measured = view.measure ?? (sum.unpriced_tokens && !sum.known_cost ? "tokens" : "cost");
    const measure = MEASURES[measured];
    const tooMany = groups.length * daily.length > MOST_SPLIT_ROWS;
    const series = tooMany
      ? [{ name: `All ${count(groups.length, by)}`, rows: daily }]
      : seriesOf(groups, await rows(`day,${by}`), by, measure);
    const options = (names) => names.map((name) => [name, DIMENSIONS[name]]);
    const linkOf = (row) =>
      row.tenant && !view.tenant && may("operator") && href("usage", { ...view, tenant: row.tenant });
    return [
      totals(sum, days),
      sum.unpriced_tokens > 0 && unpricedNote(sum, ranksRows[1]),
      section(
        `${measure.name} by day`,
        h(
          "div.tags",
          choice(
            "Measure",
            Object.entries(MEASURES).map(([value, { name }]) => [value, name]),
            measured,
            (measure) => change({ measure }),
          ),
          choice("Split by", options(splits), by, (by) => change({ by })),
        ),
        tooMany && h("p.inset.soft", `There are too many ${by}s to split the bars by. Choose a shorter period.`),
        dailyChart(days, series, measure),
      ),
      h(
        "div.tiles",
        ranks.map((by, index) => section(`By ${by}`, null, ranking(ranksRows[index], by, measure, linkOf))),
      ),
      section(
        "Exact figures",
        choice("Rows", options(["day", ...splits]), tabled, (table) => change({ table })),
        exactTable(tabled === "day" ? exact.toReversed() : ranked(exact, measure), tabled),
      ),
    ];
  }

  const dates = ["from", "to"].map((name) =>
    input(name, view[name], { type: "date", onchange: ({ target }) => changeReport({ [name]: target.value }) }),
  );
  const custom = h(
    "div.usage-dates",
    { hidden: view.period !== "custom" },
    field("First day", dates[0]),
    field("Last day", dates[1]),
  );
  function choosePeriod(period) {
    custom.hidden = period !== "custom";
    const days = custom.hidden ? [] : (report?.days ?? daysOf({ period: "30" }));
    [dates[0].value, dates[1].value] = [days[0] ?? "", days.at(-1) ?? ""];
    changeReport({ period, from: days[0], to: days.at(-1) });
  }
  const names = [...new Set([...tenants, view.tenant].filter(Boolean))];
  const whose = h(
    "select",
    { "aria-label": "Tenant", onchange: ({ target }) => changeReport({ tenant: target.value }) },
    h("option", { value: "" }, "All tenants"),
    names.map((name) => h("option", { value: name, selected: name === view.tenant }, name)),
  );
  await load();
  return h(
    "div.usage",
    heading("Usage", "What the models have been asked, and what it has cost. Days are in UTC."),
    h("div.filters", choice("Period", PERIODS, view.period, choosePeriod), names.length > 0 && whose),
    custom,
    body,
  );
}

function totals(sum, days) {
  const perDay = MEASURES.cost.write({ known_cost: sum.known_cost / days.length });
  return h(
    "dl.card.figures",
    sum.unpriced_tokens && !sum.known_cost
      ? stat("Cost", "Unpriced", "No model has a known price")
      : stat(
          sum.unpriced_tokens ? "Known cost" : "Cost",
          MEASURES.cost.write({ known_cost: sum.known_cost }),
          `${perDay} a day`,
        ),
    stat("Tokens", compact(tokensOf(sum)), `${compact(sum.input_tokens)} in, ${compact(sum.output_tokens)} out`),
    stat("Read from cache", percent(sum.cached_tokens / (sum.input_tokens || 1)), "of the input"),
    stat("Model calls", number(sum.calls), `${dayName(days[0])} to ${dayName(days.at(-1))}`),
  );
}

function unpricedNote(sum, models) {
  const names = models.filter((row) => row.unpriced_tokens).map((row) => nameOf(row, "model"));
  const listed = names.slice(0, 3).map((name, index) => [index > 0 && ", ", h("bdi", name)]);
  return h(
    "p.caution",
    icon("alert"),
    h(
      "span",
      `The cost leaves out ${count(sum.unpriced_tokens, "token")} with no known price, on `,
      listed,
      names.length > 3 && ` and ${count(names.length - 3, "other model")}`,
      ".",
    ),
  );
}
