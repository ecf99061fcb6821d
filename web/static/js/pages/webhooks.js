// Webhook endpoints with their health, and one endpoint's deliveries that have given up.

import { get, list, path, post, remove } from "../api.js";
import { h, show, sync } from "../dom.js";
import { count, number } from "../format.js";
import { icon } from "../icons.js";
import { toast } from "../notices.js";
import { button, confirmation, dialog, empty, form, heading, pill, stat, table, text } from "../parts.js";
import { href, itemHref, jobHref, setTitle } from "../routes.js";
import { poll } from "../timing.js";
import {
  backTo,
  facts,
  formFooter,
  ignoreSecondClicks,
  latestOnly,
  section,
  tags,
  thisMinute,
  timeAgo,
} from "./admin-parts.js";

const PAGE = 50;
const LIVE_MS = 3000;
const STATES = {
  ok: ["succeeded", "Healthy"],
  failing: ["waiting", "Failing", "The last attempt failed. Deliveries are retried until they give up."],
  paused: ["failed", "Paused", "Many deliveries failed in a row, so it gets one request at a time until one succeeds."],
  unserved: ["cancelled", "No worker", "No live worker has this endpoint in its settings, so nothing is sent."],
};
const SETTINGS = "AIRWING_WEBHOOKS__SHOP__URL=https://shop.example.com/hook\nAIRWING_WEBHOOKS__SHOP__SECRET=whsec_...";

const stateOf = ({ state }) => STATES[state] ?? ["cancelled", state];
const withTime = (item) => JSON.stringify([{ ...item, seen_at: null }, thisMinute()]);

export function webhooksPage(route) {
  ignoreSecondClicks(route.signal);
  return (route.id ? endpointPage : listPage)(route);
}

function listPage({ signal }) {
  const [rows, nothing] = [h("tbody"), h("div")];
  const grid = table(
    [
      ["Endpoint"],
      ["State"],
      ["Last success", "wide"],
      ["Delivered", "figure roomy"],
      ["Pending", "figure roomy"],
      ["Gave up", "figure"],
    ],
    rows,
  );
  const card = h("div.card.listing", { hidden: true }, grid, nothing);
  poll(signal, LIVE_MS, async () => {
    const endpoints = await list("webhooks");
    sync(rows, endpoints, { key: ({ name }) => name, version: withTime, render: row });
    [card.hidden, grid.hidden] = [false, !endpoints.length];
    show(nothing, !endpoints.length, () =>
      empty(
        "webhooks",
        "No webhook endpoints",
        h("p", "Give the workers a URL and a secret, and they post each change of a job's status to it."),
        h("pre.sample", SETTINGS),
      ),
    );
  });
  return [heading("Webhooks", "The endpoints that workers post to. They are set in the workers' environment."), card];
}

function row(endpoint) {
  const { name, server, tenant, state, last_error, last_success_at, delivered, pending, failed } = endpoint;
  return h(
    "tr",
    h(
      "td.title",
      h("a.line", { href: itemHref("webhooks", name) }, name),
      h("small.line", tenant && [h("bdi.tenant", tenant), " · "], server),
    ),
    h(
      "td",
      pill(...stateOf(endpoint)),
      h("small.line.roomy", { title: last_error }, ["failing", "paused"].includes(state) && last_error),
    ),
    h("td.wide", h("span.line", timeAgo(last_success_at))),
    h("td.figure.roomy", number(delivered)),
    h("td.figure.roomy", number(pending)),
    h("td.figure", failed ? h("strong.problem", number(failed)) : "0"),
  );
}

async function endpointPage({ id: name, place, signal }) {
  const route = path`webhooks/${name}`;
  const [about, numbers, health, rows] = [h("span"), h("div"), h("div.inset"), h("tbody")];
  const grid = table(
    [
      ["Delivery"],
      ["Last error", "roomy"],
      ["Attempts", "figure wide"],
      ["Gave up", "figure wide"],
      [h("span.unseen", "Actions")],
    ],
    rows,
  );
  const nothing = h("p.blank", "No delivery has given up.");
  const more = button(".quiet.more", () => ((place.rows += PAGE), refresh()), "Show more");
  const all = button(".small", resendAll, icon("retry"), "Send all again");
  const failures = section("Deliveries that gave up", all, grid, nothing, more);
  Object.assign(failures, { tabIndex: -1 }).classList.add("listing");
  let endpoint = null;
  place.rows ??= PAGE;

  const refresh = latestOnly(
    () => Promise.all([get(route), list(`${route}/failed`, {}, place.rows)]),
    ([loaded, failed]) => {
      const hadFocus = failures.contains(document.activeElement);
      endpoint = loaded;
      show(about, [stateOf(endpoint), endpoint.server], ([state, server]) => h("span", pill(...state), " ", server));
      show(numbers, withTime(endpoint), () => counts(endpoint));
      show(health, withTime(endpoint), () => healthOf(endpoint));
      sync(rows, failed, { key: ({ id }) => id, version: withTime, render: deliveryRow });
      [grid.hidden, all.hidden, nothing.hidden, more.hidden] = [
        !failed.length,
        !failed.length,
        failed.length > 0,
        !failed.more,
      ];
      if (hadFocus && !(failures.contains(document.activeElement) && document.activeElement.checkVisibility()))
        failures.focus({ preventScroll: true });
    },
  );

  async function resend(from) {
    const { resent } = await post(`${from}/resend`);
    toast(resent ? `Sending ${count(resent, "delivery", "deliveries")} again.` : "It is being sent already.");
    await refresh();
  }

  function resendAll() {
    const send = async () => (await resend(route), node.close(), failures.focus({ preventScroll: true }));
    const consequence = `The endpoint gets ${count(endpoint.failed, "delivery", "deliveries")} again, with the same ids. One may arrive after later changes of its job.`;
    const node = dialog("Send all again?", form(".fields", send, h("p", consequence), formFooter("Send them")));
  }

  const confirmDelete = () =>
    confirmation(
      "Delete this endpoint's deliveries?",
      `This drops its ${number(endpoint.pending)} pending and ${number(endpoint.failed)} failed deliveries, and its counts. A worker that still has the endpoint starts it afresh.`,
      "Delete them",
      async () => {
        await remove(route);
        location.replace(href("webhooks"));
      },
    );

  function deliveryRow({ id, type, job_id, tenant, attempts, error, failed_at }) {
    const again = button(".small", () => resend(`${route}/failed/${path`${id}`}`), "Send again");
    again.ariaLabel = `Send again ${type} of job ${job_id}`;
    return h(
      "tr",
      h(
        "td.title",
        h("span.line", type),
        h("small.line", tenant && [h("bdi.tenant", tenant), " · "], h("a", { href: jobHref(job_id) }, job_id)),
        h("small.line.cramped", error),
      ),
      h("td.roomy.cause", h("p.prose", error), h("small.line", id)),
      h("td.figure.wide", number(attempts)),
      h("td.figure.wide", timeAgo(failed_at)),
      h("td.figure", again),
    );
  }

  await refresh();
  setTitle(name);
  poll(signal, LIVE_MS, refresh);
  return [
    backTo("webhooks", "Webhooks"),
    heading(name, about, button(".danger", confirmDelete, icon("trash"), "Delete")),
    h("div.stack", numbers, section("Health", null, health), failures),
  ];
}

function counts(endpoint) {
  const { delivered, pending, failed, errors, dropped, full, oldest_pending_at } = endpoint;
  const notes = [stateOf(endpoint)[2], full && "Its backlog is at the limit, so further changes wait in the feed."];
  return h(
    "div.stack",
    h(
      "dl.card.figures",
      stat("Delivered", number(delivered), "Accepted with a 2xx"),
      stat(
        "Pending",
        number(pending),
        oldest_pending_at ? ["The oldest is from ", timeAgo(oldest_pending_at)] : "No backlog",
      ),
      stat("Gave up", number(failed), dropped ? `${number(dropped)} more were dropped` : "Kept for 7 days"),
      stat("Failed attempts", number(errors), "Retries included"),
    ),
    notes.map((words) => words && h("p.caution", icon("alert"), h("span", words))),
  );
}

const healthOf = ({ statuses, tenant, last_success_at, last_error, last_error_at, seen_at, state }) =>
  facts(
    ["Events", tags(statuses.map((status) => `job.${status}`))],
    [
      "Jobs of",
      tenant ? h("a", { href: itemHref("tenants", tenant) }, h("bdi", tenant)) : "The operator and every tenant",
    ],
    ["Last success", timeAgo(last_success_at)],
    last_error && ["Last error", [timeAgo(last_error_at), text("p.prose", last_error)]],
    state === "unserved" && ["A worker last had it", timeAgo(seen_at)],
  );
