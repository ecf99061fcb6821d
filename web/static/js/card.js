// The card of one approval or question. It has the same size before and after it is decided.

import { path, post } from "./api.js";
import { fill, h } from "./dom.js";
import { capital, moment, revealed } from "./format.js";
import { guarded } from "./guard.js";
import { icon } from "./icons.js";
import { may, me, tenantOf } from "./me.js";
import { toast } from "./notices.js";
import { form, pairs, text } from "./parts.js";
import { jobHref } from "./routes.js";

const VERDICTS = { approve: "approved", deny: "denied", answer: "answered" };

// Each outcome's class of colour, icon and words.
const OUTCOMES = {
  approved: ["succeeded", "check", "Approved"],
  answered: ["succeeded", "check", "Answered"],
  denied: ["failed", "close", "Denied"],
  declined: ["failed", "close", "Declined"],
  expired: ["cancelled", "stop", "Expired"],
  cancelled: ["cancelled", "stop", "Job cancelled"],
  failed: ["failed", "alert", "Job failed"],
  succeeded: ["cancelled", "stop", "Job ended"],
  deleted: ["cancelled", "stop", "Job deleted"],
  unknown: ["cancelled", "pause", "Decided elsewhere or expired"],
};

/** Returns `{ node, open, close }`. `close({ verdict, by, text })` shows an outcome in place of the controls. */
export function callCard(job, call, { linked, onDecided }) {
  const asks = call.kind === "question";
  const subject = asks ? "the question" : call.name;
  const ofJob = () => ["“", h("bdi", job.title), "” ", h("code", job.id)];
  const look = (verdict) => OUTCOMES[asks && verdict === "denied" ? "declined" : verdict];

  async function decide(verb, body = {}) {
    if (controls.ariaBusy || !card.open) return;
    controls.ariaBusy = "true";
    const by = me?.key ?? "console";
    try {
      const earlier = await post(path`jobs/${job.id}/calls/${call.id}/${verb}`, { ...body, by });
      if (node.contains(document.activeElement)) node.closest("main").focus({ preventScroll: true });
      onDecided({
        verdict: VERDICTS[verb],
        by: earlier ? earlier.by : by,
        text: body.text ?? (earlier ?? body).reason,
      });
      const late = earlier ? ". Somebody had done so already, and the model is told their reason." : "";
      toast([`${look(VERDICTS[verb])[2]} ${subject} for `, ofJob(), late]);
    } catch (error) {
      // Not in the card, where the text would push the cards below.
      toast([`Could not ${verb} ${subject} for `, ofJob(), `. ${capital(error.message)}`], "bad");
    } finally {
      controls.ariaBusy = null;
    }
  }

  function close({ verdict, by, text }) {
    const [tone, mark, words] = look(verdict);
    const said = revealed(by ? `${words} by ${by}` : words);
    const hadFocus = controls.contains(document.activeElement);
    fill(outcome, icon(mark), h("strong.line", said), text && h("bdi.line.grow.soft", text));
    Object.assign(outcome, { className: `verdict ${tone}`, title: text ? `${said}: ${text}` : said, hidden: false });
    node.classList.add("decided");
    card.open = false;
    if (hadFocus) outcome.focus({ preventScroll: true });
  }

  const controls = (may("decide") ? (asks ? questionControls : approvalControls) : noControls)(decide);
  controls.addEventListener("keydown", ignoreHeldEnter, { capture: true });
  const outcome = h("p", { hidden: true, tabindex: -1, onkeydown: ignoreTyping });
  const { question } = call.arguments;
  const node = h(
    "article.card.pending",
    { "data-id": `${job.id} ${call.id}` },
    h(
      "header",
      h("div.badge", icon(asks ? "person" : "lock")),
      h(
        "div",
        h("h2", h("bdi", job.agent), asks ? " has a question" : [" wants to call ", h("code", call.name)]),
        linked && h("p.line", job.parent && "Child job · ", h("a", { href: jobHref(job.id) }, job.title)),
        linked && tenantOf(job) && h("p.line", "Tenant ", h("bdi", job.tenant)),
        call.expires_at && h("p", `Expires ${moment(call.expires_at)}`),
      ),
    ),
    asks && typeof question === "string" ? text("p.prose", question) : pairs(call.arguments),
    h("footer", controls, outcome),
  );
  const card = { node, open: true, close };
  return card;
}

const action = (kind, onclick, ...content) => guarded(h(`button${kind}`, { type: "button", onclick }, content));

const noControls = () => h("form.row.readonly", h("small", "This key cannot decide calls."));

function approvalControls(decide) {
  const input = h("input", { placeholder: "Reason, if you deny", "aria-label": "Reason, if you deny" });
  const deny = () => decide("deny", { reason: input.value });
  const approve = () => decide("approve");
  return form(
    ".row",
    () => input.value.trim() && deny(), // Enter, after a reason
    input,
    h("div.row", action("", deny, "Deny"), action(".primary", approve, icon("check"), "Approve")),
  );
}

function questionControls(decide) {
  const label = "Your answer";
  const input = h("textarea", { name: "text", rows: 2, required: true, placeholder: label, "aria-label": label });
  const decline = () => decide("deny", { reason: input.value });
  return form(
    ".row",
    ({ text }) => decide("answer", { text }),
    input,
    h("div.row", action("", decline, "Decline"), guarded(h("button.primary", "Answer"))),
  );
}

/** A key that is still down from one card must not decide the next that gets the focus. */
function ignoreHeldEnter(event) {
  if (event.key !== "Enter" || !event.repeat) return;
  event.preventDefault();
  event.stopPropagation();
}

/** A card can close while a person types in it. The rest of their sentence must not scroll or run shortcuts. */
function ignoreTyping(event) {
  if (event.key.length > 1 || event.ctrlKey || event.metaKey || event.altKey) return;
  event.preventDefault();
  event.stopPropagation();
}
