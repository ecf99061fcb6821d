// The panels beside the timeline: todos, notes, files, children, and the job's details.

import { asTenant, path } from "../api.js";
import { h, show } from "../dom.js";
import { asText, bytes, count, moment, number, words } from "../format.js";
import { icon } from "../icons.js";
import { tenantOf } from "../me.js";
import { button, pill, text } from "../parts.js";
import { href, jobHref } from "../routes.js";
import { paced } from "../timing.js";
import { exportSession } from "./actions.js";
import { openFile } from "./files.js";

const STRETCH = 100;

export function side({ session, tenant }, signal) {
  const { list } = asTenant(tenant);
  /** A panel that lists one thing of the session. Its `refresh` is paced, since the server folds the log for it. */
  function panel(title, row, tally = (items) => `${number(items.length)}${items.more ? "+" : ""}`) {
    const node = h("section.panel");
    let most = STRETCH;
    const draw = (items) =>
      show(node, items, () =>
        h(
          "div",
          h("header", h("h2", title), h("small", items.length ? tally(items) : "None")),
          items.length > 0 &&
            h(
              "ul",
              items.map((item) => h("li", row(item))),
            ),
          items.more && button(".link", () => ((most *= 2), refresh()), "Show more"),
        ),
      );
    const refresh = paced(signal, 2000, async () =>
      draw(await list(path`sessions/${session}/${title.toLowerCase()}`, {}, most)),
    );
    draw([]);
    return { node, refresh };
  }

  const todos = panel(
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
  const notes = panel("Notes", ({ key, content, importance }) => [
    h(
      "div.row",
      h("code.line.grow", key),
      h("small", { title: `Importance ${importance} of 5` }, "●".repeat(importance).padEnd(5, "○")),
    ),
    text("p.prose.soft", content, 200),
  ]);
  const files = panel("Files", (file) =>
    h(
      "div.row",
      button(
        ".link.grow",
        () => openFile({ session, tenant }, file),
        icon("file"),
        h("bdi.line", { title: file.path }, file.path),
      ),
      h("small", file.version > 1 && `v${file.version} · `, bytes(file.size)),
    ),
  );
  const [family, details] = [h("section.panel"), h("section.panel")];
  for (const each of [todos, notes, files]) each.refresh();

  return {
    node: h("aside.card.side", todos.node, notes.node, files.node, family, details),
    notice(event) {
      if (event.type === "state_changed") todos.refresh();
      if (event.type === "file_written") files.refresh();
      if (event.name === "save_note" || event.type === "job_ended") notes.refresh();
    },
    draw(job, children, start) {
      show(
        family,
        children.length > 0 && children.map(({ id, title, status }) => ({ id, title, status })),
        childrenPanel,
      );
      show(details, factsOf(job, start), (facts) => detailsPanel(facts, job));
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

/** Rows of a name, a value, and maybe a link. */
function factsOf(job, start) {
  const limits = Object.entries(start?.limits ?? job.limits).filter(([, cap]) => cap != null);
  const tenant = tenantOf(job);
  return [
    ["Tenant", tenant, href("jobs", { tenant })],
    ["Session", job.session, href("jobs", { session: job.session, tenant })],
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
