// The panels beside the timeline: todos, notes, files, children, usage and details. A narrow page shows one at a time.

import { asTenant, path } from "../api.js";
import { fill, h, show } from "../dom.js";
import { asText, bytes, count, moment, number, words } from "../format.js";
import { icon } from "../icons.js";
import { tenantOf } from "../me.js";
import { button, pill, table, text } from "../parts.js";
import { href, jobHref } from "../routes.js";
import { paced } from "../timing.js";
import { exportSession } from "./actions.js";
import { conversationOf } from "./related.js";
import { usageOf } from "./usage.js";

const STRETCH = 100;

export function side({ session, tenant }, { story, workspace, signal }) {
  const { list } = asTenant(tenant);
  const switches = h("div.switches", { role: "group", "aria-label": "Panels" });
  const aside = h("aside.card.side", { "aria-label": "Session and details" }, switches);

  /** A panel, and the button that opens it on a narrow page. */
  function section(title) {
    const [node, figure] = [h("section.panel"), h("small")];
    const onclick = () => {
      const opening = node.classList.toggle("chosen");
      for (const other of aside.querySelectorAll(".panel")) if (other !== node) other.classList.remove("chosen");
      for (const each of switches.children) each.ariaExpanded = String(opening && each === opener);
    };
    const opener = h("button.quiet.small", { "aria-expanded": "false", onclick }, title, figure);
    switches.append(opener);
    aside.append(node);
    return { node, opener, figure };
  }

  /** A panel with one list of the session. Returns its `refresh`, which is paced since the server folds the log. */
  function panel(title, row, tally = (items) => `${number(items.length)}${items.more ? "+" : ""}`) {
    const { node, figure } = section(title);
    let most = STRETCH;
    const draw = (items) => {
      fill(figure, items.length > 0 && tally(items));
      show(node, items, () =>
        h(
          "div",
          h("header", h("h2", title), h("small", items.length ? tally(items) : "None")),
          items.length > 0 &&
            h(
              "ul",
              { tabindex: title !== "Files" && 0, "aria-label": title }, // it scrolls, and holds nothing to focus
              items.map((item) => h("li", row(item))),
            ),
          items.more && button(".link", () => ((most *= 2), refresh()), "Show more"),
        ),
      );
    };
    const refresh = paced(signal, 2000, async () =>
      draw(await list(path`sessions/${session}/${title.toLowerCase()}`, {}, most)),
    );
    draw([]);
    return refresh;
  }

  const refreshTodos = panel(
    "Todos",
    ({ item, done }) =>
      h(
        "div.todo",
        { class: done && "done" },
        icon(done ? "done" : "todo"),
        h("span", { dir: "auto" }, item, done && h("span.unseen", " (done)")),
      ),
    (items) => `${items.filter((todo) => todo.done).length} of ${items.length}`,
  );
  const refreshNotes = panel("Notes", ({ key, content, importance }) => [
    h(
      "div.row",
      h("code.line.grow", key),
      h("small", { title: `Importance ${importance} of 5` }, "●".repeat(importance).padEnd(5, "○")),
    ),
    text("p.prose.soft", content, 200),
  ]);
  const refreshFiles = panel("Files", (file) =>
    h(
      "div.row.file",
      workspace.link(file, icon("file"), h("bdi.line", { title: file.path }, file.path)),
      h("small", file.version > 1 && `v${file.version} · `, bytes(file.size)),
    ),
  );
  const [family, usage, details] = ["Children", "Usage", "Details"].map(section);
  for (const refresh of [refreshTodos, refreshNotes, refreshFiles]) refresh();

  return {
    node: aside,
    notice(event) {
      if (event.type === "state_changed") refreshTodos();
      if (event.type === "file_written") refreshFiles();
      if (event.name === "save_note" || event.type === "job_ended") refreshNotes();
    },
    draw(job, children) {
      family.opener.hidden = !children.length;
      fill(family.figure, number(children.length));
      show(
        family.node,
        children.length > 0 && children.map(({ id, title, status }) => ({ id, title, status })),
        childrenPanel,
      );
      show(usage.node, usageOf(job, story, children), usagePanel);
      show(details.node, factsOf(job, story.start), (facts) => detailsPanel(facts, job));
    },
  };
}

const childrenPanel = (children) =>
  h(
    "div",
    h("header", h("h2", "Children"), h("small", number(children.length))),
    h(
      "ul",
      children
        .toReversed()
        .map(({ id, title, status }) => h("li.row", h("a.line.grow", { href: jobHref(id) }, title), pill(status))),
    ),
  );

const usagePanel = ({ totals, parts }) =>
  h(
    "div.spent",
    h("header", h("h2", "Usage")),
    h(
      "dl.facts",
      totals.map(([name, value]) => [h("dt", name), h("dd.figure", value)]),
    ),
    parts.length > 0 &&
      table(
        [["Spent on"], ["Tokens", "figure"], ["Cost", "figure"]],
        h(
          "tbody",
          parts.map(([name, ...figures]) =>
            h(
              "tr",
              h("td", name),
              figures.map((each) => h("td.figure", each)),
            ),
          ),
        ),
      ),
  );

/** Rows of a name, a value, and maybe a link. */
function factsOf(job, start) {
  const limits = Object.entries(start?.limits ?? job.limits).filter(([, cap]) => cap != null);
  const tenant = tenantOf(job);
  return [
    ["Tenant", tenant, href("jobs", { tenant })],
    ["Session", job.session, conversationOf(job)],
    ["Group", job.group, href("jobs", { group: job.group, tenant })],
    ...job.knowledge.map((collection) => ["Knowledge", collection, href("knowledge", { collection, tenant })]),
    ["Filter", Object.keys(job.knowledge_filter ?? {}).length > 0 && JSON.stringify(job.knowledge_filter)],
    ["Notebook", job.notebook],
    ["Worker", job.worker ?? start?.worker],
    ["Attempts", job.attempts > 1 && job.attempts],
    ["Unread", job.unread > 0 && `${count(job.unread, "message")}${job.finished_at ? ", kept for the next job" : ""}`],
    ["Priority", job.priority !== "normal" && job.priority],
    [
      "Limits",
      limits
        .map(([name, cap]) => (name === "max_cost" ? `$${cap}` : `${number(cap)} ${words(name.slice(4))}`))
        .join(", "),
    ],
    ["Created", moment(job.created_at)],
    ...Object.entries(job.metadata).map(([name, value]) => [name, asText(value)]),
  ].filter(([, value]) => value);
}

const detailsPanel = (facts, job) =>
  h(
    "div",
    h(
      "header",
      h("h2", "Details"),
      button(".link", () => exportSession(job), "Export session"),
    ),
    h(
      "dl.facts",
      facts.map(([name, value, link]) => [
        h("dt", name),
        h("dd", link ? h("a", { href: link }, value) : text("span", String(value), 200)),
      ]),
    ),
  );
