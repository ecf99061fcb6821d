// The top of the job page: what the job is, and what it has spent.

import { h, show } from "../dom.js";
import { ago, capital, count, dollars, elapsed, number, percent, tokensOf } from "../format.js";
import { icon } from "../icons.js";
import { tenantOf } from "../me.js";
import { pill, reasonOf, stat } from "../parts.js";
import { href, jobHref } from "../routes.js";
import { actions } from "./actions.js";
import { titleOf } from "./kinds.js";

const LONG_TITLE_CHARS = 60;

export function summary(page) {
  const { story } = page;
  const [head, stats] = [h("div"), h("div.card.stats")];
  return {
    head,
    stats,
    draw(job) {
      show(head, [job.status, job.reason, story.start?.id, ago(job.created_at)], () => header(job, page));
      show(stats, figures(job, story), (rows) =>
        h(
          "dl.cells",
          rows.map((row) => stat(...row)),
        ),
      );
    },
  };
}

function header(job, page) {
  const parent = job.parent && [h("a", { href: jobHref(job.parent) }, "Parent job"), icon("right")];
  const fact = (name, value) => h("span.line", { title: value }, value && [`${name} `, h("bdi", value)]);
  return h(
    "header.heading.job",
    h(
      "div",
      h("p.crumbs", h("a", { href: href("jobs") }, "Jobs"), icon("right"), parent, h("code.line", job.id)),
      h("h1", { dir: "auto", class: job.title.length > LONG_TITLE_CHARS && "wordy" }, titleOf(job)),
    ),
    h(
      "p.about",
      pill(job.status),
      h("span.line", capital(reasonOf(job))),
      fact("Agent", job.agent),
      fact("Mode", job.mode),
      fact("Model", page.story.start?.model),
      tenantOf(job) && fact("Tenant", job.tenant),
      h("span.line", capital(ago(job.created_at))),
    ),
    h("div.actions", actions(job, page)),
  );
}

function figures(job, { steps, start, delegated }) {
  const { usage } = job;
  const peak = steps.reduce((most, step) => Math.max(most, step.tokens), 0);
  const calls = steps.reduce((sum, step) => sum + step.calls.length, 0);
  const cached = usage.cached_tokens
    ? `${percent(usage.cached_tokens / usage.input_tokens)} cached`
    : `${number(usage.output_tokens)} out`;
  const cap = start?.limits.max_cost;
  const unpriced = usage.cost == null && tokensOf(usage) > 0;
  const budget = unpriced ? "no known price" : cap ? `of ${dollars(cap)}` : "";
  return [
    ["Steps", number(Math.max(job.steps, steps.length)), calls ? `with ${count(calls, "call")}` : ""],
    [
      "Context",
      steps.length ? number(steps.at(-1).tokens) : "–",
      peak > steps.at(-1)?.tokens ? `peak ${number(peak)}` : "",
    ],
    [delegated ? "Tokens, with children" : "Tokens", number(tokensOf(usage)), tokensOf(usage) ? cached : ""],
    [delegated ? "Cost, with children" : "Cost", dollars(usage.cost), budget],
    ["Time", elapsed(job), job.attempts > 1 ? `${job.attempts} attempts` : ""],
  ];
}
