// The list of schedules, and one schedule with its jobs. The operator acts on a tenant's schedule as that tenant.

import { asTenant, path } from "../api.js";
import { h, show } from "../dom.js";
import { ago, asText, capital, duration, number, words, zonedTime } from "../format.js";
import { icon } from "../icons.js";
import { may, tenantOf } from "../me.js";
import { toast } from "../notices.js";
import { button, confirmation, empty, heading, pill, stat, text } from "../parts.js";
import { href, itemHref, jobHref, setTitle } from "../routes.js";
import { poll } from "../timing.js";
import { backTo, facts, ignoreSecondClicks, latestOnly, section, tags, thisMinute, timeAgo } from "./admin-parts.js";
import { cronWords } from "./cron-words.js";
import { LIMITS } from "./job-fields.js";
import { namedList } from "./named-list.js";
import { IF_BUSY, scheduleDialog } from "./schedule-form.js";
import { recentJobs } from "./schedule-jobs.js";

const LIVE_MS = 5000;
const LATE_SECONDS = 30;
const COLUMNS = [
  ["Schedule"],
  ["When", "roomy"],
  ["State"],
  ["Next tick", "roomy"],
  ["Last tick", "wide"],
  ["Jobs", "figure wide"],
];

const addressOf = (schedule) => itemHref("schedules", schedule.name, { tenant: tenantOf(schedule) });
const apiOf = (schedule) => asTenant(tenantOf(schedule));
const routeOf = ({ name }) => path`schedules/${name}`;

export function schedulesPage(route) {
  ignoreSecondClicks(route.signal);
  return (route.id ? schedulePage : listPage)(route);
}

function stateOf({ paused, next_at, last_error }) {
  if (paused) return ["cancelled", "Paused"];
  if (Date.now() - new Date(next_at) > 1000 * LATE_SECONDS) return ["failed", "Overdue"];
  return last_error ? ["waiting", "Skipped"] : ["succeeded", "Active"];
}

function nextTick({ next_at }) {
  if (!next_at) return "–";
  const minutes = (new Date(next_at) - Date.now()) / 60_000;
  if (minutes < 1) return minutes < -1 ? ago(next_at) : "within a minute";
  if (minutes < 60) return `in ${Math.round(minutes)} min`;
  return minutes < 2880 ? `in ${Math.round(minutes / 60)} h` : `in ${Math.round(minutes / 1440)} d`;
}

function pauseButton(kind, schedule, refresh) {
  const [verb, mark] = schedule.paused ? ["resume", "play"] : ["pause", "pause"];
  const act = async () => (await apiOf(schedule).post(`${routeOf(schedule)}/${verb}`), refresh());
  const node = button(kind, act, icon(mark), h("span.verb", capital(verb)));
  node.ariaLabel = `${capital(verb)} ${schedule.name}`;
  return node;
}

function listPage(route) {
  const create = (label) =>
    may("submit") &&
    button(".primary", () => scheduleDialog(null, (made) => (location.hash = addressOf(made))), icon("plus"), label);
  const about = "A schedule submits a job at set times, such as a report every weekday morning.";
  const { node, reload } = namedList(route, {
    noun: "schedule",
    columns: may("submit") ? [...COLUMNS, [h("span.unseen", "Actions")]] : COLUMNS,
    textsOf: ({ name, tenant, prompt }) => [name, tenant, prompt],
    none: () => empty("schedules", "No schedules yet", h("p", about), create("Create your first schedule")),
    key: ({ tenant, name }) => JSON.stringify([tenant, name]),
    version: (schedule) => JSON.stringify([schedule, thisMinute(), stateOf(schedule)]),
    render: (schedule) => row(schedule, reload),
  });
  return [heading("Schedules", "Each submits a job at set times.", create("New schedule")), node];
}

function row(schedule, refresh) {
  const { name, prompt, cron, timezone, next_at, last_at, last_job, last_error, jobs, skipped, missed } = schedule;
  const lost = [skipped && `${number(skipped)} skipped`, missed && `${number(missed)} missed`].filter(Boolean);
  return h(
    "tr",
    h(
      "td.title",
      h("a.line", { href: addressOf(schedule), dir: "auto" }, name),
      h("small.line", tenantOf(schedule) && [h("bdi.tenant", schedule.tenant), " · "], h("bdi", prompt.slice(0, 200))),
      next_at && h("small.line.cramped", `Next ${nextTick(schedule)}`),
    ),
    h("td.roomy", h("span.line", { title: cron }, cronWords(cron) ?? h("code", cron)), h("small.line", timezone)),
    h("td", pill(...stateOf(schedule))),
    h("td.roomy", h("span.line", nextTick(schedule)), next_at && h("small.line", zonedTime(next_at))),
    h(
      "td.wide",
      h("span.line", last_at ? ago(last_at) : "–"),
      last_job && h("small.line", h("a", { href: jobHref(last_job) }, last_error ? "Earlier job" : "Its job")),
    ),
    h("td.figure.wide", number(jobs), h("small.line.warning", lost.join(", "))),
    may("submit") && h("td.figure", pauseButton(".small", schedule, refresh)),
  );
}

async function schedulePage({ id: name, params, signal }) {
  const api = asTenant(may("operator") ? params.tenant : null, signal);
  const [top, numbers, about] = [h("div"), h("div"), h("div")];
  let schedule = null;
  const refresh = latestOnly(
    () => api.get(routeOf({ name })),
    (loaded) => {
      schedule = loaded;
      const { prompt, cron, timezone, options, paused } = schedule;
      show(top, { cron, timezone, paused }, () => scheduleHeading(schedule, () => schedule, refresh));
      show(numbers, [schedule, thisMinute(), stateOf(schedule)], () => counts(schedule));
      show(about, { prompt, options }, definition);
    },
  );
  await refresh();
  setTitle(name);
  const jobs = recentJobs(api, schedule);
  poll(signal, LIVE_MS, async () => (await refresh(), jobs.update(schedule)));
  return [
    backTo("schedules", "Schedules"),
    top,
    h("div.stack", numbers, h("div.halves", section("What it submits", null, about), jobs.node)),
  ];
}

function scheduleHeading(schedule, latest, refresh) {
  const { name, cron, timezone } = schedule;
  const remove = () =>
    confirmation(
      "Delete this schedule?",
      ["No more jobs are submitted for ", h("strong", h("bdi", name)), ". Those that it has had stay."],
      "Delete the schedule",
      async () => {
        await apiOf(schedule).remove(routeOf(schedule));
        toast(["Deleted the schedule ", h("bdi", name), "."]);
        location.replace(href("schedules"));
      },
    );
  return heading(
    h("bdi", name),
    [
      cronWords(cron) && `${cronWords(cron)} · `,
      h("code", cron),
      ` · ${timezone}`,
      tenantOf(schedule) && [
        " · Tenant ",
        h("a", { href: itemHref("tenants", schedule.tenant) }, h("bdi", schedule.tenant)),
      ],
    ],
    may("submit") && [
      pauseButton("", schedule, refresh),
      button("", () => scheduleDialog(latest(), refresh), icon("edit"), "Edit"),
      button(".danger", remove, icon("trash"), "Delete"),
    ],
  );
}

function counts(schedule) {
  const { next_at, paused, jobs, skipped, missed, last_at, last_job, last_error } = schedule;
  const note = (...content) => h("p.caution", icon("alert"), h("span.prose", content));
  return h(
    "div.stack",
    h(
      "dl.card.figures",
      stat(
        "Next tick",
        paused ? "Paused" : capital(nextTick(schedule)),
        paused ? "Ticks get no job" : zonedTime(next_at),
      ),
      stat("Jobs", number(jobs), last_job ? h("a", { href: jobHref(last_job) }, "The last job") : "None yet"),
      stat("Skipped ticks", number(skipped), skipped > 0 && "Their job was refused"),
      stat("Missed ticks", number(missed), missed > 0 && "No worker was running"),
    ),
    stateOf(schedule)[1] === "Overdue" &&
      note("No worker has taken the next tick. It gets its job once one is running."),
    last_error && note("The last tick, ", timeAgo(last_at), ", was skipped: ", last_error),
  );
}

function definition({ prompt, options: { agent, mode, if_busy, limits, files, knowledge, ...others } }) {
  const seconds = ["delay", "retention"];
  const other = ([name, value]) => [
    capital(words(name)),
    seconds.includes(name) && value ? duration(value) : h(typeof value === "object" ? "pre" : "bdi", asText(value)),
  ];
  return h(
    "div.inset.stack",
    h("div.block", text("p.prose", prompt)),
    facts(
      ["Agent", h("bdi", agent ?? "Default")],
      ["Mode", mode ?? "Default"],
      ["If still busy", IF_BUSY[if_busy ?? "queue"]],
      knowledge?.length > 0 && ["Knowledge", tags(knowledge)],
      files?.length > 0 && ["Files", tags(files)],
      ...Object.entries(limits ?? {}).map(([name, value]) => [LIMITS[name] ?? name, String(value)]),
      ...Object.entries(others).map(other),
    ),
  );
}
