// The live list of sessions. One of them opens as a conversation.

import { asTenant, list } from "../api.js";
import { h, show, sync } from "../dom.js";
import { ago, moment, number } from "../format.js";
import { icon } from "../icons.js";
import { isNamed } from "../job/kinds.js";
import { may } from "../me.js";
import { button, empty, heading, pill, searchBox, table } from "../parts.js";
import { href, remember, sessionHref } from "../routes.js";
import { conversationPage } from "../session/page.js";
import { poll } from "../timing.js";

const PAGE = 50;
const MOST_TENANTS = 1000;
const COLUMNS = [["Session"], ["Latest job"], ["Agent", "wide"], ["Jobs", "figure roomy"], ["Used", "figure roomy"]];

export const sessionsPage = (route) => (route.id ? conversationPage : listPage)(route);

function listPage({ params, place, signal }) {
  let [tenant, query] = [(may("operator") && params.tenant) || "", params.text ?? ""];
  let sessions = null;
  place.most ??= PAGE;
  const rows = h("tbody");
  const grid = table(COLUMNS, rows);
  const nothing = h("div");
  const more = button(".quiet.more", () => ((place.most += PAGE), load()), "Show older sessions");
  grid.hidden = more.hidden = true;

  async function load() {
    const asked = [tenant, place.most].join();
    const found = await asTenant(tenant).list("sessions", {}, place.most);
    if (asked !== [tenant, place.most].join()) return;
    sessions = found;
    draw();
  }

  function draw() {
    if (!sessions) return;
    const wanted = query.trim().toLowerCase();
    const shown = sessions.filter(({ id, title, agent }) =>
      [id, title, agent].join("\n").toLowerCase().includes(wanted),
    );
    const timed = shown.map((session) => ({ ...session, age: ago(session.used_at) }));
    sync(rows, timed, { key: (session) => session.id, render: (session) => row(session, tenant) });
    [grid.hidden, more.hidden] = [!shown.length, !sessions.more];
    show(nothing, !shown.length && { name: query.trim(), searched: sessions.length, tenant }, noSessions);
  }

  const search = searchBox("Filter by name, prompt or agent", query, (value) => {
    query = value;
    remember({ tenant, text: query });
    draw();
  });
  const onchange = () => {
    [tenant, place.most] = [tenants.value, PAGE];
    remember({ tenant, text: query });
    load().catch(() => {}); // the poll meets the same error, and shows it
  };
  const tenants = h("select", { "aria-label": "Tenant", hidden: true, onchange });
  function offerTenants(found) {
    const names = new Set(["", tenant, ...found.map(({ name }) => name)]);
    for (const name of names)
      tenants.append(h("option", { value: name, selected: name === tenant }, name || "No tenant"));
    tenants.hidden = names.size === 1;
  }
  if (may("operator")) list("tenants", {}, MOST_TENANTS).then(offerTenants, () => offerTenants([]));
  poll(signal, 2000, load);
  return [
    heading("Sessions", "Each is one conversation. The most recently used is first."),
    h("div.filters", search, tenants),
    h("div.card.jobs", grid, nothing, more),
  ];
}

function row(session, tenant) {
  const { id, title, latest_job: latest } = session;
  const named = isNamed(id, latest);
  // Only a replay's fork has the name of its job.
  const forkOrReplay = id === latest ? [icon("play"), " replay · "] : [icon("fork"), " fork · "];
  const kind = session.parent ? [icon("child"), " child · "] : session.forked && forkOrReplay;
  return h(
    "tr",
    h(
      "td.title",
      h("a.line", { href: sessionHref({ session: id, tenant }), dir: "auto" }, named ? id : (title ?? id)),
      h("small.line", kind, named || !title ? h("bdi", title ?? "No jobs of its own yet") : h("code", id)),
    ),
    h("td", session.status ? pill(session.status) : "–"),
    h("td.wide", h("bdi.line", session.agent ?? "–"), h("small.line", session.mode)),
    h("td.figure.roomy", number(session.jobs)),
    h("td.figure.roomy.soft", { title: moment(session.used_at) }, session.age),
  );
}

function noSessions({ name, searched, tenant }) {
  if (name) {
    return empty(
      "search",
      "No session matches",
      h("p", `The filter covers the ${number(searched)} that are listed. An older one opens by its full name.`),
      h("a.button", { href: sessionHref({ session: name, tenant }) }, "Open the session with this name"),
    );
  }
  return empty(
    "sessions",
    "No sessions yet",
    h("p", "Each job begins a session, or goes on with one. Its jobs share a history, todos, notes and files."),
    may("submit") && !tenant && h("a.button.primary", { href: href("new") }, icon("plus"), "Start one with a job"),
  );
}
