// The card of one approval or question. It has the same size before and after it is decided.

import { path, post } from "./api.js";
import { editArguments } from "./arguments.js";
import { fill, h } from "./dom.js";
import { ago, capital, moment, revealed } from "./format.js";
import { draftForm } from "./forms.js";
import { guarded } from "./guard.js";
import { icon } from "./icons.js";
import { may, me, tenantOf } from "./me.js";
import { toast } from "./notices.js";
import { pairs, text } from "./parts.js";
import { jobHref, sessionHref } from "./routes.js";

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

/**
 * Returns `{ node, open, close, drawAge }`. `close({ verdict, by, text, arguments })` shows an outcome in place of the
 * controls.
 */
export function callCard(job, call, { linked, onDecided }) {
  const asks = call.kind === "question";
  const subject = asks ? "the question" : call.name;
  const draft = `${call.kind} ${job.id} ${call.id}`;
  const ofJob = () => ["“", h("bdi", job.title), "” ", h("code", job.id)];
  const look = (verdict) => OUTCOMES[asks && verdict === "denied" ? "declined" : verdict];

  async function send(verb, body = {}) {
    const by = me?.key ?? "console";
    const earlier = await post(path`jobs/${job.id}/calls/${call.id}/${verb}`, { ...body, by });
    onDecided({
      verdict: VERDICTS[verb],
      by: earlier ? earlier.by : by,
      text: body.text ?? (earlier ?? body).reason,
      arguments: body.arguments,
    });
    controls.discard();
    const late = earlier ? ". Somebody had done so already, and the model is told their reason." : "";
    toast([`${look(VERDICTS[verb])[2]} ${subject} for `, ofJob(), late]);
  }

  /** Gives false unless it has decided the call. */
  async function decide(verb, body) {
    if (controls.ariaBusy || !card.open) return false;
    controls.ariaBusy = "true";
    try {
      await send(verb, body);
    } catch (error) {
      // Not in the card, where the text would push the cards below.
      toast([`Could not ${verb} ${subject} for `, ofJob(), `. ${capital(error.message)}`], "bad");
      return false;
    } finally {
      controls.ariaBusy = null;
    }
  }

  function edit() {
    const editor = editArguments(draft, call, (edited) => send("approve", { arguments: edited }));
    editor.addEventListener("close", () => card.open || outcome.focus({ preventScroll: true }));
  }

  function close({ verdict, by, text, arguments: edited }) {
    const [tone, mark, words] = look(verdict);
    const said = revealed([words, edited && "with edits", by && `by ${by}`].filter(Boolean).join(" "));
    const detail = edited ? revealed(JSON.stringify(edited)) : text;
    const focused = controls.contains(document.activeElement) && document.activeElement;
    fill(outcome, icon(mark), h("strong.line", said), detail && h("bdi.line.grow.soft", detail));
    outcome.title = detail ? `${said}: ${detail}` : said;
    Object.assign(outcome, { className: `verdict ${tone}`, hidden: false });
    node.classList.add("decided");
    card.open = false;
    if (!focused) return;
    outcome.focus({ preventScroll: true }); // so that Tab goes on to the next card
    if (focused.matches("input, textarea") && !controls.ariaBusy) outcome.addEventListener("keydown", ignoreTyping);
  }

  const controls = !may("decide")
    ? noControls()
    : asks
      ? questionControls(draft, decide)
      : approvalControls(draft, decide, edit);
  controls.addEventListener("keydown", ignoreHeldEnter, { capture: true });
  const outcome = h("p", { hidden: true, tabindex: -1 });
  const age = call.asked_at && h("time", { datetime: call.asked_at, title: moment(call.asked_at) });
  const session = h("a", { href: sessionHref(job) }, h("bdi", job.session));
  const facts = [age, linked && ["Session ", session]].filter(Boolean);
  const { question } = call.arguments;
  const node = h(
    "article.card.pending",
    { "data-id": `${job.id} ${call.id}`, tabindex: -1 },
    h(
      "header",
      h("div.badge", icon(asks ? "person" : "lock")),
      h(
        "div",
        h("h2", h("bdi", job.agent), asks ? " has a question" : [" wants to call ", h("code", call.name)]),
        linked && h("p.line", job.parent && "Child job · ", h("a", { href: jobHref(job.id) }, job.title)),
        facts.length > 0 &&
          h(
            "p.line",
            facts.map((fact, index) => [index > 0 && " · ", fact]),
          ),
        linked && tenantOf(job) && h("p.line", "Tenant ", h("bdi", job.tenant)),
        call.expires_at && h("p", `Expires ${moment(call.expires_at)}`),
      ),
    ),
    asks && typeof question === "string" ? text("p.prose", question) : pairs(call.arguments),
    h("footer", controls, outcome),
  );
  function drawAge() {
    const words = age && `Asked ${ago(call.asked_at)}`;
    if (age && age.textContent !== words) fill(age, words);
  }
  const card = { node, open: true, close, drawAge };
  return card;
}

const action = (kind, onclick, ...content) => guarded(h(`button${kind}`, { type: "button", onclick }, content));

const noControls = () => h("form.row.readonly", h("small", "This key cannot decide calls."));

function approvalControls(draft, decide, edit) {
  const label = "Reason, if you deny";
  const input = h("input", { name: "reason", autocomplete: "off", placeholder: label, "aria-label": label });
  const deny = () => decide("deny", { reason: input.value });
  const approve = () => decide("approve");
  return draftForm(
    draft,
    ".row",
    () => Boolean(input.value.trim()) && deny(), // Enter, after a reason
    input,
    h(
      "div.row",
      action("", edit, icon("edit"), "Edit"),
      action("", deny, "Deny"),
      action(".primary", approve, icon("check"), "Approve"),
    ),
  );
}

function questionControls(draft, decide) {
  const label = "Your answer";
  const input = h("textarea", { name: "text", rows: 2, required: true, placeholder: label, "aria-label": label });
  const decline = () => decide("deny", { reason: input.value });
  return draftForm(
    draft,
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

/** A card can close while a person types in it. However long they paused, their keys must not run shortcuts. */
function ignoreTyping(event) {
  if (event.key.length > 1 || event.ctrlKey || event.metaKey || event.altKey) return;
  event.preventDefault();
  event.stopPropagation();
}
