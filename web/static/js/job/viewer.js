// What the model saw at one step: the instructions and every message, as they were after masks, summaries and rewinds.

import { asTenant, get, path } from "../api.js";
import { fill, h } from "../dom.js";
import { compact, count, number, percent } from "../format.js";
import { icon } from "../icons.js";
import { may } from "../me.js";
import { pairs, text } from "../parts.js";
import { paced } from "../timing.js";
import { preview } from "./entries.js";

const STRETCH = 200;
const ROLES = { instructions: "Instructions", user: "User", assistant: "Assistant", tool: "Tool results" };

/** `page` has `story`, `signal`, `workspace`, `inspect(step)`, `locate(step)` and `fork(step)`. */
export function viewer({ id, session, tenant }, page) {
  const { story } = page;
  let wanted = null; // a step, or a request that has no reply
  const node = h("div.viewer");
  const position = h("span.position");
  const move = (name, label, by) => {
    const onclick = () => {
      const to = wanted?.number + by;
      if (story.steps[to - 1]) page.inspect(to);
      else if (to === story.refused?.number) page.inspect(story.refused);
    };
    return h("button.small.square", { "aria-label": label, onclick }, icon(name));
  };

  const load = paced(page.signal, 80, async () => {
    const step = wanted;
    const view = await (step.reply
      ? get(path`jobs/${id}/context`, { step: step.number })
      : asTenant(tenant).get(path`sessions/${session}/context`, { at: step.after }));
    fill(node, render(view, step, page)).ariaBusy = step === wanted ? null : "true";
  });

  return {
    node,
    tools: h("div.row", move("left", "The step before", -1), position, move("right", "The next step", 1)),
    show(step) {
      fill(position, step ? `Step ${number(step.number)}${step.reply ? "" : ", no reply"}` : "No steps");
      if (!step) return fill(node, h("p.blank", "The job has not started, so the model has seen nothing of it."));
      wanted = step;
      node.ariaBusy = "true";
      load();
    },
  };
}

function render(view, step, page) {
  const messages = [{ role: "instructions", content: view.instructions }, ...view.messages].map((message) => ({
    ...message,
    size:
      message.content.length +
      (message.calls?.length ? JSON.stringify(message.calls.map((call) => call.arguments)).length : 0),
  }));
  const total = messages.reduce((sum, { size }) => sum + size, 0) || 1;
  const shares = Object.keys(ROLES).map((role) => [
    role,
    messages.reduce((sum, each) => sum + (each.role === role ? each.size : 0), 0) / total,
  ]);
  const rows = h("div.messages");
  const more = h("button.quiet.more", { onclick: extend }, "Show later messages");
  function extend() {
    const next = messages.slice(rows.children.length, rows.children.length + STRETCH);
    rows.append(...next.map((each) => message(each, page)));
    more.hidden = rows.children.length === messages.length;
  }
  extend();
  return [
    h(
      "div.overview",
      h(
        "div.row",
        h(
          "p.grow",
          h(
            "strong",
            step.reply
              ? `${step.reply.estimated ? "About " : ""}${number(step.tokens)} tokens`
              : count(total, "character"),
          ),
          ` in ${count(view.messages.length, "message")} and ${count(page.story.start.tools.length, "tool")}`,
        ),
        step.reply && h("button.small", { onclick: () => page.locate(step) }, icon("jobs"), "In the timeline"),
        may("submit") && h("button.small", { onclick: () => page.fork(step) }, icon("fork"), "Fork from here"),
      ),
      step.error && text("p.prose.problem", step.error, 500),
      !step.reply && h("small", "This request has no reply. It is rebuilt from the log, without any hook's changes."),
      h(
        "div.shares",
        shares.map(([role, share]) => share > 0 && h("i", { class: role, style: { flexGrow: 100 * share } })),
      ),
      h(
        "div.legend",
        { title: "Shares of the characters" },
        shares.map(([role, share]) => h("span", h("i", { class: role }), `${ROLES[role]} ${percent(share)}`)),
      ),
      step.marks
        ?.filter((mark) => mark.before)
        .map((mark) => h("p.marked", { class: mark.kind }, icon(mark.kind), mark.text)),
    ),
    rows,
    more,
  ];
}

function message({ role, name, content, calls = [], attachments = [], size }, page) {
  const body = h("div.detail");
  const ontoggle = () =>
    body.firstChild ??
    fill(
      body,
      content && text("pre.block", content, 20_000),
      page.workspace.images(attachments),
      attachments.length > 0 && h("small", `Sent as ${attachments.map(sentAs).join("; ")}`),
      calls.map((call) => [h("code", call.name), pairs(call.arguments)]),
    );
  const gist = [
    content.slice(0, 200),
    ...calls.slice(0, 4).map((call) => `${call.name}(${preview(call.arguments)})`),
  ].join(" ");
  return h(
    "details.message",
    { class: role, ontoggle },
    h(
      "summary",
      h("span.role.line", name ?? ROLES[role]),
      h("span.line.grow.soft", { dir: "auto" }, gist),
      h("small", attachments.length > 0 && `${count(attachments.length, "image")}, `, `${compact(size)} chars`),
    ),
    body,
  );
}

const sentAs = ({ page, pages, width, height }) => `${pages > 1 ? `page ${page}, ` : ""}${width} × ${height}`;
