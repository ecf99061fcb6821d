// The operator's list of tenants, and one tenant with its settings and keys.

import { get, list, path, remove } from "../api.js";
import { h, show, sync } from "../dom.js";
import { dollars, moment, number, percent } from "../format.js";
import { icon } from "../icons.js";
import { toast } from "../notices.js";
import { button, confirmation, empty, heading, meter, pill, stat, table } from "../parts.js";
import { href, itemHref, setTitle } from "../routes.js";
import { poll } from "../timing.js";
import { backTo, facts, ignoreSecondClicks, latestOnly, section, tags, thisMinute, timeAgo } from "./admin-parts.js";
import { namedList } from "./named-list.js";
import { eraseDialog, keyDialog, settingsDialog } from "./tenant-dialogs.js";

const LIVE_MS = 5000;
const NEAR_CAP = 0.8;
const COLUMNS = [
  ["Tenant"],
  ["Spending"],
  ["State", "roomy"],
  ...["Running", "Queued", "Waiting"].map((name) => [name, "figure wide"]),
];

export function tenantsPage(route) {
  ignoreSecondClicks(route.signal);
  return (route.id ? tenantPage : listPage)(route);
}

const periodOf = ({ period }) => (period === "day" ? "today" : "this month");
const outOf = (value, cap) => (cap == null ? number(value) : `${number(value)} of ${number(cap)}`);

function stateOf({ erasing, cost, max_cost, queued, max_queued }) {
  if (erasing) return ["cancelled", "Being erased"];
  if (max_cost && cost >= max_cost) return ["failed", "Cap reached"];
  if (max_queued && queued >= max_queued) return ["waiting", "Queue full"];
  return max_cost && cost >= NEAR_CAP * max_cost ? ["waiting", "Near its cap"] : ["succeeded", "Active"];
}

function listPage(route) {
  const open = ({ name }) => (location.hash = itemHref("tenants", name));
  const create = (label) => button(".primary", () => settingsDialog(null, open), icon("plus"), label);
  const about = "A tenant is a customer or a team with its own data, keys, caps and share of the workers.";
  const { node } = namedList(route, {
    noun: "tenant",
    columns: COLUMNS,
    textsOf: ({ name }) => [name],
    none: () => empty("tenants", "No tenants yet", h("p", about), create("Create your first tenant")),
    key: ({ name }) => name,
    render: row,
  });
  return [heading("Tenants", "Each has its own data, keys and caps.", create("New tenant")), node];
}

function row(tenant) {
  const { name, cost, max_cost, running, max_running, queued, max_queued, waiting, weight } = tenant;
  const [tone, state] = stateOf(tenant);
  return h(
    "tr",
    h(
      "td.title",
      h("a.line", { href: itemHref("tenants", name), dir: "auto" }, name),
      h("small.line.roomy", `Weight ${weight}`),
      h("small.line.cramped", state),
    ),
    h(
      "td",
      h(
        "div.spending",
        { class: tone },
        h("span", dollars(cost), h("span.soft", max_cost && ` of ${dollars(max_cost)}`, ` ${periodOf(tenant)}`)),
        max_cost ? meter(cost / max_cost) : h("small", "No cap"),
      ),
    ),
    h("td.roomy", pill(tone, state)),
    h("td.figure.wide", outOf(running, max_running)),
    h("td.figure.wide", outOf(queued, max_queued)),
    h("td.figure.wide", number(waiting)),
  );
}

async function tenantPage({ id: name, signal }) {
  const route = path`tenants/${name}`;
  const [state, numbers, settings, rows] = [h("span"), h("div"), h("div.inset"), h("tbody")];
  const grid = table([["Key"], [h("span.unseen", "Actions")]], rows);
  const nothing = h("p.blank", "No keys yet. A key opens this tenant's data alone, over HTTP and in this console.");
  let tenant;
  const refresh = latestOnly(
    () => Promise.all([get(route), list(`${route}/keys`)]),
    ([loaded, keys]) => {
      tenant = loaded;
      show(state, stateOf(tenant), (state) => pill(...state));
      show(numbers, tenant, counts);
      show(settings, tenant, settingsOf);
      sync(rows, keys, { key: ({ id }) => id, version: thisMinute, render: keyRow });
      [grid.hidden, nothing.hidden] = [!keys.length, keys.length > 0];
    },
  );

  async function revoke(key) {
    const consequence = [
      "Whatever uses ",
      h("strong", h("bdi", key.name)),
      " is locked out at once, and its open requests end.",
    ];
    const removeKey = () => remove(`${route}/keys/${key.id}`);
    if (!(await confirmation("Revoke this key?", consequence, "Revoke the key", removeKey))) return;
    toast(["Revoked the key ", h("bdi", key.name), "."]);
    await refresh();
    newKey.focus();
  }

  const keyRow = (key) =>
    h(
      "tr",
      h(
        "td",
        h("bdi.prose", key.name),
        h("div.scopes", tags(key.scopes), h("small", "Made ", timeAgo(key.created_at))),
      ),
      h(
        "td.figure",
        Object.assign(
          button(".small.danger", () => revoke(key), "Revoke"),
          { ariaLabel: `Revoke ${key.name}` },
        ),
      ),
    );
  const newKey = button(".small", () => keyDialog(name, refresh), icon("plus"), "New key");
  await refresh();
  setTitle(name);
  poll(signal, LIVE_MS, refresh);
  const link = ([page, label]) => h("a.button", { href: href(page, { tenant: name }) }, icon(page), label);
  return [
    backTo("tenants", "Tenants"),
    heading(
      h("bdi", name),
      [state, ` Created ${moment(tenant.created_at)}`],
      [
        ["jobs", "Jobs"],
        ["sessions", "Sessions"],
        ["knowledge", "Knowledge"],
        ["usage", "Usage"],
      ].map(link),
      button(".danger", () => eraseDialog(name), icon("trash"), "Erase"),
    ),
    h(
      "div.stack",
      numbers,
      h(
        "div.halves",
        section(
          "Settings",
          button(".small", () => settingsDialog(tenant, refresh), icon("edit"), "Edit"),
          settings,
        ),
        section("Keys", newKey, grid, nothing),
      ),
    ),
  ];
}

function counts(tenant) {
  const { cost, max_cost, running, max_running, queued, max_queued, waiting } = tenant;
  const capOf = (cap) => (cap == null ? "No cap" : `of ${number(cap)}`);
  const share = max_cost
    ? h(
        "span.spending",
        { class: stateOf(tenant)[0] },
        `${percent(cost / max_cost)} of ${dollars(max_cost)}`,
        meter(cost / max_cost),
      )
    : "No cap";
  return h(
    "dl.card.figures",
    stat(`Spent ${periodOf(tenant)}`, dollars(cost), share),
    stat("Running", number(running), capOf(max_running)),
    stat("Queued", number(queued), capOf(max_queued)),
    stat("Waiting", number(waiting), "Holding no slot"),
  );
}

function settingsOf({
  max_cost,
  period,
  period_ends_at,
  max_running,
  max_queued,
  weight,
  agents,
  modes,
  shared_knowledge,
}) {
  const names = (list) => (list ? (list.length ? tags(list) : "None") : "All");
  const cap = (value) => (value == null ? "No cap" : number(value));
  return facts(
    ["Spending cap", max_cost == null ? "No cap" : `${dollars(max_cost)} a ${period}`],
    ["The period ends", moment(period_ends_at)],
    ["Running jobs", cap(max_running)],
    ["Queued jobs", cap(max_queued)],
    ["Weight", String(weight)],
    ["Agents", names(agents)],
    ["Modes", names(modes)],
    ["Shared knowledge", names(shared_knowledge)],
  );
}
