// A replay beside its original, and the buttons of a job's page that lead there.

import { asTenant, get, path, post } from "../api.js";
import { fill, h, show } from "../dom.js";
import { asText, capital, count, dollars, number, revealed, tokensOf } from "../format.js";
import { draftForm } from "../forms.js";
import { icon } from "../icons.js";
import { HANDLINGS } from "../job/entries.js";
import { workspaceOf } from "../job/files.js";
import { isReplay } from "../job/kinds.js";
import { answer } from "../job/markdown.js";
import { may, tenantOf } from "../me.js";
import { button, choice, dialog, field, heading, pairs, pill, reasonOf, table, text } from "../parts.js";
import { itemHref, jobHref, setTitle } from "../routes.js";
import { paced } from "../timing.js";
import { formFooter, section } from "./admin-parts.js";
import { align } from "./alignment.js";
import { changesBetween } from "./comparison-changes.js";

const LIVE_MS = 1000;
const FIRST_CALLS = 50;
const ENDED = ["succeeded", "failed", "cancelled"];
const SIDES = ["Original", "Replay"];

/** Replay for a job that has ended, and for a replay the link to its comparison. */
export function replayActions(job) {
  if (job.parent) return [];
  if (isReplay(job)) return [h("a.button", { href: itemHref("comparison", job.id) }, icon("eye"), "Compare")];
  return [
    may("submit") && job.finished_at && job.steps > 0 && button("", () => replayDialog(job), icon("play"), "Replay"),
  ];
}

async function replayDialog(job) {
  const { agents } = await asTenant(tenantOf(job)).get("catalog");
  const served = agents.map(({ name }) => name);
  const option = (value) =>
    h(
      "option",
      { value },
      value,
      value === job.agent && (served.includes(value) ? " (the same)" : " (no worker has it now)"),
    );
  async function replay({ agent }, idempotency_key) {
    const { id } = await post(path`jobs/${job.id}/replay`, { agent, idempotency_key });
    if (node.isConnected) location.hash = itemHref("comparison", id);
  }
  const node = dialog(
    "Replay",
    draftForm(
      `replay ${job.id}`,
      ".fields",
      replay,
      h(
        "p",
        "The agent, as it is today, does this job again in a fork. Its calls get the recorded results, so no side effect is repeated. The model is asked again, and that is paid for.",
      ),
      field("Agent", h("select", { name: "agent", autofocus: true }, [...new Set([job.agent, ...served])].map(option))),
      formFooter("Replay and compare"),
    ),
  );
}

export async function comparisonPage({ id, signal }) {
  if (!id) throw new Error("A comparison opens from the page of a replay.");
  const load = () => get(path`jobs/${id}/comparison`);
  let pair = await load();
  const jobs = await Promise.all([pair.original, pair.replay].map((side) => get(path`jobs/${side.id}`)));
  signal.throwIfAborted();
  setTitle(`Replay of ${jobs[0].title}`);
  const abouts = jobs.map((job) => ({ workspace: workspaceOf(job, signal) }));
  const [summary, outputs, calls] = [h("div"), h("div"), h("div")];
  const running = () => !ENDED.includes(pair.replay.status);
  function draw() {
    const sides = [pair.original, pair.replay];
    show(summary, pair, () => overview(pair, running()));
    show(outputs, running() ? "running" : "ended", () => outputsOf(sides, abouts, pair.same_output));
    show(
      calls,
      sides.map((side) => side.calls),
      callsOf,
    );
  }
  draw();
  if (running()) paced(signal, LIVE_MS, async () => ((pair = await load()), draw()), running)();
  return h(
    "div.comparison",
    heading(
      "Replay beside its original",
      null,
      SIDES.map((name, index) => h("a.button", { href: jobHref(jobs[index].id) }, `Open the ${name.toLowerCase()}`)),
    ),
    h("div.stack", section("Prompt", null, h("div.inset", text("p.prose", pair.prompt, 600))), summary, outputs, calls),
  );
}

function overview({ original, replay, same_outcome, same_output, same_calls, reused_usage: reused }, running) {
  // A recorded delegation runs no child. Without what that child spent, every such replay would look cheaper.
  const usagesOf = (side) => (side === replay && tokensOf(reused) > 0 ? [side.usage, reused] : [side.usage]);
  const sumOf = (valueOf) => (side) => {
    const values = usagesOf(side).map(valueOf);
    return values.includes(null) ? null : Number(values.reduce((sum, value) => sum + value).toFixed(9));
  };
  const verdict = (same, what) => pill(same ? "succeeded" : "waiting", `${same ? "Same" : "Different"} ${what}`);
  const verdicts = running
    ? [h("span.spinner"), "The replay has not ended."]
    : [verdict(same_outcome, "outcome"), verdict(same_output, "output"), verdict(same_calls, "calls")];
  const line = (name, cellOf, change) =>
    h(
      "tr",
      h("th", { scope: "row" }, name),
      h("td", cellOf(original)),
      h("td", cellOf(replay), change && h("small.change", change)),
    );
  function figure(name, valueOf, write = number) {
    const [before, after] = [valueOf(original), valueOf(replay)];
    const differs = !running && before != null && after != null && before !== after;
    const share = before > 0 ? ` (${Math.round((100 * Math.abs(after - before)) / before)}%)` : "";
    const change = differs && `${after > before ? "+" : "−"}${write(Math.abs(after - before))}${share}`;
    return line(name, (side) => (valueOf(side) == null ? "Unpriced" : write(valueOf(side))), change);
  }
  const card = section(
    "Summary",
    h("div.tags.verdicts", { role: "status" }, verdicts),
    table(
      [[h("span.unseen", "Measure")], ...SIDES.map((name) => [name])],
      h(
        "tbody",
        line("Outcome", (side) => [pill(side.status), h("small.change", reasonOf(side))]),
        line("Agent", (side) => h("bdi.prose", side.agent)),
        line("Model", (side) => h("bdi.prose", side.model ?? "–")),
        figure("Steps", (side) => side.steps),
        figure("Calls", (side) => side.calls.length),
        figure("Tokens", sumOf(tokensOf)),
        figure(
          "Cost",
          sumOf((usage) => usage.cost),
          dollars,
        ),
      ),
    ),
    tokensOf(reused) > 0 &&
      h(
        "p.inset.soft",
        `The replay's figures include ${count(tokensOf(reused), "token")} of sub-agents whose recorded answers it used. They were not paid for again.`,
      ),
  );
  card.classList.add("measures");
  return card;
}

function outputsOf(sides, abouts, same) {
  const panel = (index, tools, body) =>
    h(
      "div.side-of",
      h("header", h("h3", SIDES[index]), tools),
      h("div.output", { tabindex: 0, role: "group", "aria-label": `${SIDES[index]}'s output` }, body),
    );
  const formatted = sides.map(({ status, output, error }, index) => {
    if (status !== "succeeded")
      return panel(
        index,
        null,
        error
          ? text("p.prose.problem", error)
          : h("p.soft", ENDED.includes(status) ? "It gave no answer." : "No answer yet."),
      );
    const { body, tools } = answer(output, abouts[index]);
    return panel(index, tools, body);
  });
  const both = h("div.abreast", formatted);
  const body = h("div", both);
  const changes = () => changesBetween(...sides.map(({ output }) => asText(output)), SIDES);
  const views = [
    ["formatted", "Formatted"],
    ["changes", "Changes"],
  ];
  const comparable = !same && sides.every(({ status }) => status === "succeeded");
  return section(
    "Output",
    comparable && choice("View", views, "formatted", (view) => fill(body, view === "changes" ? changes() : both)),
    body,
  );
}

const inOrder = (_, value) =>
  value?.constructor === Object
    ? Object.fromEntries(Object.entries(value).sort(([a], [b]) => (a < b ? -1 : 1)))
    : value;

function callsOf(lists) {
  const aligned = align(...lists, (call) => JSON.stringify([call.name, call.arguments], inOrder));
  const cell = (call, index, alone) =>
    call
      ? h("div.side-of", { class: alone ? "alone" : null }, callView(call, SIDES[index], alone))
      : h("div.side-of.absent");
  const line = (pair) =>
    h(
      "li.abreast",
      pair.map((call, index) => cell(call, index, pair.includes(undefined))),
    );
  const rows = h("ol", { tabindex: -1 }, aligned.slice(0, FIRST_CALLS).map(line));
  const showAll = () => (
    rows.append(...aligned.slice(FIRST_CALLS).map(line)),
    rows.focus({ preventScroll: true }),
    more.remove()
  );
  const more =
    aligned.length > FIRST_CALLS && button(".quiet.more", showAll, `Show all ${count(aligned.length, "row")}`);
  return section(
    "Calls",
    h("small", "Those with the same tool and arguments stand side by side."),
    aligned.length ? rows : h("p.blank", "Neither has called a tool."),
    more,
  );
}

function callView({ name, arguments: given, outcome, result, handling }, side, alone) {
  const brief = revealed(
    Object.values(given)
      .map((value) => (typeof value === "string" ? value : JSON.stringify(value)))
      .join(", ")
      .slice(0, 200),
  );
  return h(
    "details",
    h(
      "summary",
      icon("right"),
      h("span.line", h("code", h("strong", revealed(name))), " ", h("bdi.soft", brief)),
      h(
        "span.tags",
        h("small", alone ? `${side} only` : side),
        handling && h("span.tag.marked", { class: HANDLINGS[handling]?.[0] }, HANDLINGS[handling]?.[1] ?? handling),
        outcome && outcome !== "ok" && handling !== "refused" && h("span.tag.marked.failed", capital(outcome)),
      ),
    ),
    h("div.stack", pairs(given), result === null ? h("p.soft", "No result.") : text("pre.block", result)),
  );
}
