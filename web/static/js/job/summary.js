// The top of the job page: what the job is, what it has spent, and how it stands now or how it ended.

import { fill, h, show } from "../dom.js";
import { ago, asText, capital, compact, count, dollars, elapsed, number, percent, tokensOf } from "../format.js";
import { icon } from "../icons.js";
import { may, tenantOf } from "../me.js";
import { pill, reasonOf, stat, text } from "../parts.js";
import { href, jobHref } from "../routes.js";
import { actions } from "./actions.js";

const DRAFT_CHARS = 2_000;

export function summary(page) {
  const { story } = page;
  const [head, stats, outcome] = [h("div"), h("dl.card.stats"), h("div")];
  const draft = h("p.prose.draft", { dir: "auto" });
  return {
    head,
    stats,
    outcome,
    draw(job) {
      show(head, [job.status, job.reason, story.start?.model, ago(job.created_at)], () => header(job, page));
      show(stats, figures(job, story), (rows) =>
        h(
          "div.cells",
          rows.map((row) => stat(...row)),
        ),
      );
      show(outcome, story.end ? story.end.id : activity(job, story), (now) =>
        story.end ? ending(story.end) : standing(now, draft),
      );
      fill(draft, story.draft.length > DRAFT_CHARS && "…", story.draft.slice(-DRAFT_CHARS));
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
      h("h1", { dir: "auto" }, job.title),
      h(
        "p.about",
        pill(job.status),
        h("span.line", capital(reasonOf(job))),
        tenantOf(job) && fact("Tenant", job.tenant),
        fact("Agent", job.agent),
        fact("Mode", job.mode),
        fact("Model", page.story.start?.model),
        h("span.line", capital(ago(job.created_at))),
      ),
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
    : `${compact(usage.output_tokens)} out`;
  const cap = start?.limits.max_cost;
  const unpriced = usage.cost == null && tokensOf(usage) > 0;
  const budget = unpriced ? "no known price" : cap ? `of ${dollars(cap)}` : "";
  return [
    ["Steps", number(Math.max(job.steps, steps.length)), calls ? `with ${count(calls, "call")}` : ""],
    [
      "Context",
      steps.length ? compact(steps.at(-1).tokens) : "–",
      peak > steps.at(-1)?.tokens ? `peak ${compact(peak)}` : "",
    ],
    [delegated ? "Tokens, with children" : "Tokens", compact(tokensOf(usage)), tokensOf(usage) ? cached : ""],
    [delegated ? "Cost, with children" : "Cost", dollars(usage.cost), budget],
    ["Time", elapsed(job), job.attempts > 1 ? `${job.attempts} attempts` : ""],
  ];
}

/** What an unfinished job is doing. Nothing where its pending calls say it all. */
function activity(job, story) {
  if (job.finished_at || (job.status === "waiting" && job.pending.length)) return null;
  if (job.reason === "no_worker") {
    return {
      title: `No live worker has the agent ${job.agent} in mode ${job.mode}`,
      command: may("operator") && `airwing worker --mode ${job.mode}`,
    };
  }
  if (job.status !== "running") return { title: `${capital(job.status)}${job.reason ? `: ${reasonOf(job)}` : ""}` };
  const names = [...new Set(story.openCalls.filter((call) => !call.blocked).map((call) => call.name))];
  return {
    busy: true,
    title: names.length ? `Running ${names.join(", ")}` : story.draft ? "Writing" : "Asking the model",
  };
}

const standing = ({ title, busy, command }, draft) =>
  h(
    "section.card.outcome",
    { class: busy ? "running" : "queued" },
    h("h2", busy ? h("span.spinner") : icon("pause"), title),
    command &&
      h(
        "p.soft",
        ["Start ", h("code", command), " with the agent's module in ", h("code", "AIRWING_AGENTS"), ". "],
        "The job waits for that, but soon fails if the mode has only workers that lack the agent.",
      ),
    draft,
  );

const citation = ({ number, collection, key, line, page, text: passage }) =>
  h(
    "details.citation",
    h(
      "summary",
      `[${number}] `,
      h("bdi", key),
      h("small", ` · ${page ? `page ${page}` : `line ${line}`} · `, h("bdi", collection ?? "workspace")),
    ),
    text("p.prose.quote", passage),
  );

function ending({ status, reason, error, output, citations }) {
  if (status === "succeeded") {
    return h(
      "section.card.outcome.succeeded",
      h("h2", icon("done"), "Result"),
      text(typeof output === "string" ? "p.prose" : "pre.block", asText(output)),
      citations.toSorted((a, b) => a.number - b.number).map(citation),
    );
  }
  const why = reasonOf({ status, reason });
  return h(
    "section.card.outcome",
    { class: status },
    h("h2", icon(status === "failed" ? "alert" : "stop"), capital(status), why && `: ${why}`),
    error && text("p.prose", error),
  );
}
