// The rows of a conversation: what a person said, the model's answers, files, decisions, and each job's end.

import { h } from "../dom.js";
import { asText, capital, count, dollars, elapsed, moment, revealed } from "../format.js";
import { icon } from "../icons.js";
import { fork } from "../job/actions.js";
import { RASTER } from "../job/files.js";
import { isReplay, titleOf } from "../job/kinds.js";
import { answer, markdown } from "../job/markdown.js";
import { conversationOf, ORIGINS } from "../job/related.js";
import { mayRetry, retryButton } from "../job/retry.js";
import { may } from "../me.js";
import { button, pill, reasonOf, text } from "../parts.js";
import { itemHref, jobHref } from "../routes.js";
import { workRow } from "./work.js";

/**
 * The transcript's items as rows, with the jobs that have nothing in the log. A reply gains its job's `end`, a run of
 * files becomes one row, and `opens` marks the first row of a job.
 */
export function rowsOf({ items, jobs, earlier }, unlogged) {
  const rows = [];
  const dropped = unlogged.filter((job) => job.finished_at && !(earlier && isBefore(job.finished_at, items[0]?.time)));
  const unstarted = (job) => ({ type: "unstarted", id: `job ${job.id}`, job, version: `${job.status} ${job.reason}` });
  let limits = null;
  for (const [index, item] of items.entries()) {
    const [before, next, job] = [items[index - 1], items[index + 1], jobs.get(item.job_id)];
    const opens = before ? before.job_id !== item.job_id : !earlier;
    while (opens && dropped.length && isBefore(dropped[0].finished_at, item.time))
      rows.push(unstarted(dropped.shift()));
    const row = { type: item.type, id: item.id, item, job, opens, version: `${opens}` };
    if (item.type === "job_started") limits = item.limits;
    if (item.type === "job_ended") Object.assign(row, { limits, latest: !next, version: `${opens} ${!next}` });
    if (item.type === "model_replied" && next?.type === "job_ended" && next.status === "succeeded")
      Object.assign(row, { end: next, version: "ended" });
    if (item.type === "work") row.version = "";
    if (item.type !== "file_written") rows.push(row);
    else if (opens || before?.type !== "file_written") rows.push({ ...row, files: [item] });
    else rows.at(-1).version = rows.at(-1).files.push(item);
  }
  return [...rows, ...[...dropped, ...unlogged.filter((job) => !job.finished_at)].map(unstarted)];
}

const isBefore = (first, second) => new Date(first) < new Date(second);

/** `page` has `session`, `tenant`, `workspace`, `signal`, `owns(job)` and `wentOn()`. */
export function drawRow(row, page) {
  const { item, job } = row;
  const about = { workspace: page.workspace, at: item?.id };
  switch (row.type) {
    case "unstarted":
      return h("li", h("div.said", h("p.prose", { dir: "auto" }, titleOf(job))), ending(job, job, page, {}));
    case "job_started":
      if (item.continues) return h("li.aside", icon("retry"), "Retried");
      return h("li", origin(job), said(item.prompt, item, page));
    case "message_added":
      return h("li", said(item.content, item, page));
    case "work":
      return workRow(item, page);
    case "file_written":
      return h(
        "li.pictures",
        { class: row.opens && "given" },
        [...new Map(row.files.map((each) => [each.path, each])).values()].map((each) => file(each, page)),
      );
    case "call_waiting":
      return h("li.reply", markdown(asText(item.arguments.question ?? item.arguments), about));
    case "call_decided":
      return item.verdict === "answered" ? h("li", said(item.text, item, page)) : decision(item);
    case "model_replied": {
      const output = row.end && typeof row.end.output !== "string" ? row.end.output : null;
      const { body, tools } = answer(output ?? item.content, { ...about, citations: row.end?.citations });
      return h("li.reply", body, tools);
    }
    default: // a job that failed as it was set up has logged only its end
      return h("li.last", row.opens && job && h("div.said", h("p.prose", titleOf(job))), ending(item, job, page, row));
  }
}

const said = (content, { time, path }, { workspace }) =>
  h(
    "div.said",
    { title: moment(time) },
    h("span.unseen", "User: "),
    text("p.prose", content),
    path && workspace.link({ path }, icon("file"), "The whole text"),
  );

function origin(job) {
  const kind = job?.origin && ORIGINS[job.origin_kind];
  return kind && h("div.aside", icon(kind.mark), h("a", { href: jobHref(job.origin) }, `${kind.back} another job`));
}

function file({ id, path, media_type: type }, { workspace }) {
  const wanted = { path, at: id };
  return RASTER.test(type) ? workspace.image(wanted) : workspace.link(wanted, icon("file"), h("bdi.line", path));
}

const decision = ({ verdict, by, text: reason }) =>
  h(
    "li.aside",
    icon({ approved: "check", denied: "close" }[verdict] ?? "stop"),
    h("span", capital(verdict), by && [" by ", h("bdi", revealed(by))], reason && [": ", h("bdi", reason)]),
  );

/** How a job ended, or why it has not begun. `job` is missing if it was deleted, or ran elsewhere before an import. */
function ending({ id, status, reason, error, time }, job, page, { limits, latest }) {
  const own = job && page.owns(job);
  const facts = job?.steps > 0 && [count(job.steps, "step"), job.usage.cost && dollars(job.usage.cost), elapsed(job)];
  const toFork = (made) => (location.hash = conversationOf(made));
  return h(
    "div.ending",
    error && text("p.prose.problem", error, 500),
    h(
      "div.row",
      status !== "succeeded" && pill(status),
      h(
        "small",
        [capital(reasonOf({ status, reason })), ...(facts || []), time && moment(time)].filter(Boolean).join(" · "),
      ),
      job && h("a", { href: jobHref(job.id) }, "Open the job"),
      job && isReplay(job) && !job.parent && h("a", { href: itemHref("comparison", job.id) }, "Compare"),
      job && !own && h("a.line", { href: conversationOf(job) }, "In session ", h("bdi", job.session)),
      own && time && may("submit") && button(".link", () => fork(job, id, "up to this job's end", toFork), "Fork"),
      own && latest && mayRetry(job) && retryButton(".small", job, () => limits, page.wentOn),
    ),
  );
}
