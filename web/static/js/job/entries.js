// Draws one entry of the timeline: a step with its calls, or a note of what happened between steps.

import { fill, h } from "../dom.js";
import { capital, clock, duration, moment, number, revealed } from "../format.js";
import { icon } from "../icons.js";
import { pairs, pill, text } from "../parts.js";
import { jobHref } from "../routes.js";
import { markdown } from "./markdown.js";
import { MARKS } from "./story.js";
import { spent } from "./usage.js";

const PREVIEW_CHARS = 200;
const REPLY_CHARS = 1_500;
const OUTCOMES = {
  error: ["failed", "Error"],
  denied: ["cancelled", "Denied"],
  unknown: ["waiting", "Outcome unknown"],
};
/** Where a replay's call got its result: the class and the label of its tag. */
export const HANDLINGS = {
  recorded: ["queued", "Recorded result"],
  run: ["running", "Ran again"],
  refused: ["waiting", "Not run"],
};
const WAITS = {
  approval: "Needs approval",
  question: "Needs an answer",
  child: "Child at work",
  callback: "Waits for a callback",
  sleep: "Sleeping",
};

/** `page` has `story`, `workspace` and `inspect(step or request)`. `opens(call)` says which calls a search opens. */
export function entry(item, page, opens) {
  const time = h("time", { datetime: item.time, title: moment(item.time) }, clock(item.time));
  if (item.kind === "step") return step(item, time, page, opens);
  const { workspace } = page;
  const request = item.request && look("Request", `that failed at ${clock(item.time)}`, item.request, page);
  return h(
    "li.entry.note",
    { class: `${item.kind}${item.kind in MARKS ? " marked" : ""}` },
    h("span.node", icon(item.kind)),
    h(
      "div",
      h("header", h("span.grow", item.text), request, time),
      item.facts && h("small", item.facts),
      item.body && text("p.prose.quote", item.body, 500),
      item.file && workspace.link({ path: item.file }, icon("file"), "The whole text"),
      workspace.images(item.attachments),
    ),
  );
}

const look = (name, detail, what, page) =>
  h("button.quiet.small", { "aria-label": `${name} ${detail}`, onclick: () => page.inspect(what) }, icon("eye"), name);

export const stepFacts = ({ reply }) =>
  [
    `${reply.estimated ? "≈ " : ""}${spent(reply.usage)}`,
    duration(reply.seconds),
    reply.model && `fallback ${reply.model}`,
    { length: "cut off by the output limit", refusal: "refused" }[reply.stop],
  ]
    .filter(Boolean)
    .join(" · ");

const step = (item, time, page, opens) =>
  h(
    "li.entry.step",
    h("span.node"),
    h(
      "div",
      h(
        "header",
        h("strong", `Step ${number(item.number)}`),
        h("small.grow", stepFacts(item)),
        look("Context", `at step ${item.number}`, item.number, page),
        time,
      ),
      stepBody(item, page, opens),
    ),
  );

/** A step's reply, its calls, and the images that they gave. */
export const stepBody = ({ id, reply, calls }, page, opens) => [
  reply.content && markdown(reply.content, { workspace: page.workspace, at: id }, opens ? Infinity : REPLY_CHARS),
  calls.length > 0 &&
    h(
      "div.calls",
      calls.map((each) => call(each, page, opens?.(each))),
    ),
  page.workspace.images(calls.flatMap((each) => each.result?.attachments ?? [])),
];

export const preview = (values) =>
  revealed(
    Object.entries(values)
      .map(([name, value]) => `${name}: ${JSON.stringify(value)}`)
      .join(", ")
      .slice(0, PREVIEW_CHARS),
  );

function call(item, page, found) {
  const { result, wait } = item;
  const state = callState(item, page.story);
  const body = h("div.detail");
  // Whether it is open is kept on the call, since its step is drawn again with each result.
  const ontoggle = () => {
    if (!found) item.open = node.open;
    if (node.open && !body.firstChild) fill(body, detail(item, page));
  };
  const node = h(
    "details.call",
    { open: item.open || found, ontoggle },
    h(
      "summary",
      h("code.name", item.name),
      h("code.line.grow.soft", preview(item.arguments)),
      result?.path && h("span.tag.marked.offload", icon("offload"), "Offloaded"),
      wait?.child_id && h("span.tag.marked.child", icon("child"), "Child job"),
      result?.replayed === "recorded" && h("span.tag", HANDLINGS.recorded[1]),
      state ? pill(...state) : !wait?.child_id && !result.replayed && h("small", duration(result.seconds)),
      result && h("small.line.gist", { dir: "auto" }, result.content.slice(0, PREVIEW_CHARS)),
      !result && item.progress && h("small.line.gist", { dir: "auto" }, item.progress.slice(0, PREVIEW_CHARS)),
    ),
    body,
  );
  if (node.open) fill(body, detail(item, page));
  return node;
}

/** The class and the label of a call's pill. One that went well has none. */
export function callState({ result, wait, blocked }, story) {
  if (result) return result.replayed === "refused" ? HANDLINGS.refused : OUTCOMES[result.outcome];
  if (story.end) return ["cancelled", "Not finished"];
  return blocked ? ["waiting", WAITS[wait.kind]] : ["running", "Running"];
}

export const decisionText = ({ verdict, by, time, text: said }) =>
  `${capital(verdict)}${by ? ` by ${revealed(by)}` : ""} at ${clock(time)}${said ? `: ${said}` : ""}`;

function detail({ arguments: values, error, wait, decision, rewritten, result }, page) {
  return [
    Object.keys(values).length > 0 && pairs(values),
    error && h("p.problem", error),
    wait?.child_id && h("a", { href: jobHref(wait.child_id) }, "Open the child job"),
    decision && h("p.soft", decisionText(decision)),
    decision?.arguments && [h("p.soft", "The person changed the arguments to:"), pairs(decision.arguments)],
    rewritten && [h("p.soft", "A hook changed the arguments to:"), pairs(rewritten)],
    !result && wait?.kind === "callback" && h("p.soft", "Resolve it as the call ", h("code", wait.call_id), "."),
    !result && wait?.expires_at && h("p.soft", `Until ${moment(wait.expires_at)}`),
    result && text("pre.block", result.content || "(no output)"),
    result?.path &&
      page.workspace.link({ path: result.path }, icon("file"), h("span.line", `The whole output: ${result.path}`)),
    result?.traceback && text("pre.block.problem", result.traceback),
  ];
}
