// Draws one entry of the timeline: a step with its calls, or a note of what happened between steps.

import { fill, h } from "../dom.js";
import { capital, clock, compact, dollars, duration, moment, number, revealed } from "../format.js";
import { icon } from "../icons.js";
import { button, pairs, pill, text } from "../parts.js";
import { jobHref } from "../routes.js";
import { MARKS } from "./story.js";

const PREVIEW_CHARS = 200;
const OUTCOMES = {
  error: ["failed", "Error"],
  denied: ["cancelled", "Denied"],
  unknown: ["waiting", "Outcome unknown"],
};
const WAITS = {
  approval: "Needs approval",
  question: "Needs an answer",
  child: "Child at work",
  callback: "Waits for a callback",
  sleep: "Sleeping",
};

/** `page` has `story`, `inspect(step)` and `openFile(file)`. */
export function entry(item, page) {
  const time = h("time", { datetime: item.time, title: moment(item.time) }, clock(item.time));
  if (item.kind === "step") return step(item, time, page);
  return h(
    "li.entry.note",
    { class: `${item.kind}${item.kind in MARKS ? " marked" : ""}` },
    h("span.node", icon(item.kind)),
    h("div", h("header", h("span.grow", item.text), time), item.body && text("p.prose.quote", item.body, 500)),
  );
}

function step({ number: at, reply, calls }, time, page) {
  const { usage } = reply;
  const facts = [
    `${reply.estimated ? "≈ " : ""}${compact(usage.input_tokens)} in, ${compact(usage.output_tokens)} out`,
    usage.cost && dollars(usage.cost),
    duration(reply.seconds),
    reply.model && `fallback ${reply.model}`,
    { length: "cut off by the output limit", refusal: "refused" }[reply.stop],
  ];
  const inspect = h(
    "button.quiet.small",
    { "aria-label": `What the model saw at step ${at}`, onclick: () => page.inspect(at) },
    icon("eye"),
    "Context",
  );
  return h(
    "li.entry.step",
    h("span.node"),
    h(
      "div",
      h(
        "header",
        h("strong", `Step ${number(at)}`),
        h("small.grow.line", facts.filter(Boolean).join(" · ")),
        inspect,
        time,
      ),
      reply.content && text("p.prose", reply.content),
      calls.length > 0 &&
        h(
          "div.calls",
          calls.map((each) => call(each, page)),
        ),
    ),
  );
}

export const preview = (values) =>
  revealed(
    Object.entries(values)
      .map(([name, value]) => `${name}: ${JSON.stringify(value)}`)
      .join(", ")
      .slice(0, PREVIEW_CHARS),
  );

function call(item, page) {
  const { result, wait } = item;
  const body = h("div.detail");
  // Whether it is open is kept on the call, since its step is drawn again with each result.
  const ontoggle = () => (item.open = node.open) && !body.firstChild && fill(body, detail(item, page));
  const node = h(
    "details.call",
    { open: item.open, ontoggle },
    h(
      "summary",
      h("code.name", item.name),
      h("code.line.grow.soft", preview(item.arguments)),
      result?.path && h("span.tag.marked.offload", icon("offload"), "Offloaded"),
      wait?.child_id && h("a.tag.marked.child", { href: jobHref(wait.child_id) }, icon("child"), "Child job"),
      state(item, page.story),
      result && h("small.line.gist", { dir: "auto" }, result.content.slice(0, PREVIEW_CHARS)),
      !result && item.progress && h("small.line.gist", { dir: "auto" }, item.progress.slice(0, PREVIEW_CHARS)),
    ),
    body,
  );
  if (item.open) fill(body, detail(item, page));
  return node;
}

function state({ result, wait, blocked }, story) {
  if (result)
    return OUTCOMES[result.outcome]
      ? pill(...OUTCOMES[result.outcome])
      : !wait?.child_id && h("small", duration(result.seconds));
  if (story.end) return pill("cancelled", "Not finished");
  return blocked ? pill("waiting", WAITS[wait.kind]) : pill("running", "Running");
}

function detail({ arguments: values, error, wait, decision, rewritten, result }, page) {
  return [
    Object.keys(values).length > 0 && pairs(values),
    error && h("p.problem", error),
    decision &&
      h(
        "p.soft",
        capital(decision.verdict),
        decision.by && [" by ", h("bdi", decision.by)],
        ` at ${clock(decision.time)}`,
        decision.text && `: ${decision.text}`,
      ),
    decision?.arguments && [h("p.soft", "The person changed the arguments to:"), pairs(decision.arguments)],
    rewritten && [h("p.soft", "A hook changed the arguments to:"), pairs(rewritten)],
    !result && wait?.kind === "callback" && h("p.soft", "Resolve it as the call ", h("code", wait.call_id), "."),
    !result && wait?.expires_at && h("p.soft", `Until ${moment(wait.expires_at)}`),
    result && text("pre.block", result.content || "(no output)"),
    result?.path &&
      button(".link", () => page.openFile({ path: result.path }), icon("file"), `The whole output: ${result.path}`),
    result?.traceback && text("pre.block.problem", result.traceback),
  ];
}
