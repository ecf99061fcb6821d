// The search box and the filters above the list of jobs.

import { get, list, parse } from "../api.js";
import { fill, h } from "../dom.js";
import { capital } from "../format.js";
import { icon } from "../icons.js";
import { may } from "../me.js";
import { choice, field, searchBox } from "../parts.js";
import { remember } from "../routes.js";
import { similar, suggestions } from "../suggestions.js";

const STATUSES = ["queued", "running", "waiting", "succeeded", "failed", "cancelled"];
const NAMED = ["agent", "mode", "session", "group"];
const PERIODS = [
  ["", "Any time"],
  ["1", "The last hour"],
  ["24", "The last 24 hours"],
  ["168", "The last 7 days"],
];
const HOUR_MS = 3_600_000;
const RECENT_SESSIONS = 200;

/** The filters' values are the address's parameters. `onChange()` is called after each edit. */
export function jobFilters(params, onChange) {
  const names = may("operator") ? [...NAMED, "tenant"] : NAMED;
  const folded = [...names, "metadata", "hours", "since", "until"];
  const values = Object.fromEntries(["text", "status", "parent", ...folded].map((name) => [name, params[name] ?? ""]));

  function set(name, value) {
    values[name] = value.trim();
    remember(values);
    drawCount();
    onChange();
  }

  const box = (name, more) => h("input", { value: values[name], oninput: (e) => set(name, e.target.value), ...more });
  const inputs = Object.fromEntries(names.map((name) => [name, box(name, { placeholder: "Any" })]));
  inputs.metadata = box("metadata", { placeholder: "customer=42, plan=pro" });
  const offered = Object.fromEntries(Object.entries(inputs).map(([name, input]) => [name, suggestions(input)]));
  // The address has the times in UTC, so that they mean the same to whoever opens it.
  const time = (name) =>
    box(name, {
      type: "datetime-local",
      value: localTime(values[name]),
      oninput({ target: { value } }) {
        period.value = values.hours = "";
        set(name, Date.parse(value) ? new Date(value).toISOString() : "");
      },
    });
  const [since, until] = [time("since"), time("until")];
  function choosePeriod() {
    since.value = until.value = values.since = values.until = "";
    set("hours", period.value);
  }
  const option = ([value, words]) => h("option", { value, selected: value === values.hours }, words);
  const period = h("select", { onchange: choosePeriod }, PERIODS.map(option));
  const panel = h(
    "div.card.filter-panel",
    { hidden: true },
    Object.entries(inputs).map(([name, input]) => [field(capital(name), input), offered[name].node]),
    field("Created", period),
    field("From", since),
    field("Until", until),
  );
  const active = h("span.count");
  const toggle = h("button", { "aria-expanded": "false", onclick: fold }, icon("filter"), "Filters", active);
  const drawCount = () => fill(active, folded.filter((name) => values[name]).length || null);

  let suggesting = null;
  function fold() {
    panel.hidden = !panel.hidden;
    toggle.ariaExpanded = String(!panel.hidden);
    if (!panel.hidden) suggesting = suggestNames(offered).catch(() => {}); // the list meets the same error, and shows it
  }

  if (drawCount().textContent) fold();
  const statuses = [["", "All"], ...STATUSES.map((status) => [status, capital(status)])];
  return {
    values,
    node: [
      h(
        "div.filters",
        searchBox("Search prompts", values.text, (text) => set("text", text)),
        toggle,
        choice("Status", statuses, values.status, (status) => set("status", status)),
      ),
      panel,
    ],
    /** As `GET /v1/jobs` takes them. Throws if the metadata cannot be read. */
    query() {
      const { hours, metadata, ...plain } = values;
      const recent = hours > 0 && { since: new Date(Date.now() - hours * HOUR_MS).toISOString() };
      return { ...plain, ...recent, metadata: metadata && metadataFilter(metadata) };
    },
    /** Suggests the names and the metadata of these jobs too. */
    learn(jobs) {
      for (const name of names) offered[name].add(jobs.filter((job) => job[name] !== job.id).map((job) => job[name]));
      offered.metadata.add(jobs.flatMap((job) => Object.entries(job.metadata).map(pairText)));
    },
    /** `{ name, value }` for each known name that a filter may have meant. */
    async meant() {
      await suggesting;
      return names.flatMap((name) => similar(values[name], offered[name].names).map((value) => ({ name, value })));
    },
    choose(name, value) {
      set(name, (inputs[name].value = value));
      inputs[name].focus();
    },
  };
}

async function suggestNames(offered) {
  const [{ agents, modes }, sessions, tenants] = await Promise.all([
    get("catalog"),
    list("sessions", {}, RECENT_SESSIONS),
    offered.tenant ? list("tenants", {}, 500) : [],
  ]);
  offered.agent.add(agents.map(({ name }) => name));
  offered.mode.add(modes.map(({ name }) => name));
  offered.session.add(sessions.filter(({ id, latest_job }) => id !== latest_job).map(({ id }) => id));
  offered.tenant?.add(tenants.map(({ name }) => name));
}

function localTime(iso) {
  const time = new Date(iso);
  return isNaN(time) ? "" : new Date(time - time.getTimezoneOffset() * 60_000).toISOString().slice(0, 16);
}

/** `customer=42, plan=pro` as a JSON object. A value that is not JSON is text. A JSON object stays as it is. */
function metadataFilter(typed) {
  if (typed.startsWith("{")) return typed;
  const pairs = (typed.match(/(?:"(?:\\.|[^"\\])*"|[^,])+/g) ?? []).map((pair) => {
    const [, name, value] = pair.trim().match(/^([^=]+?)\s*=\s*(.+)$/) ?? [];
    if (!name) throw new Error('Write metadata as customer=42, plan=pro. Quote digits that are text: id="42".');
    return [name, valueOf(value)];
  });
  return JSON.stringify(Object.fromEntries(pairs));
}

function valueOf(text) {
  try {
    return parse(text);
  } catch {
    return text;
  }
}

/** What to type for this field, or null if that is too long to suggest. */
function pairText([name, value]) {
  const isPlain = typeof value === "string" && /^\w[^,"]*$/.test(value) && valueOf(value) === value.trim();
  const text = `${name}=${isPlain ? value : JSON.stringify(value)}`;
  return text.length <= 80 && !/^[[{]/.test(JSON.stringify(value)) ? text : null;
}
