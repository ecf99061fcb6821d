// The calls that wait for a person, as cards with their buttons. The inbox and the job page both show them.

import { path, post } from "./api.js";
import { h, sync } from "./dom.js";
import { moment } from "./format.js";
import { icon } from "./icons.js";
import { toast } from "./notices.js";
import { button, form, pairs, text } from "./parts.js";
import { jobHref } from "./routes.js";

const BY = "console";

/** `here` is the id of the job whose page this is, which needs no link. */
export function showPending(parent, jobs, here) {
  const calls = jobs.flatMap((job) => job.pending.map((call) => ({ id: `${job.id} ${call.id}`, job, call })));
  // A new card goes last, so that it never moves the button that a person is about to press.
  const shown = [...parent.children].map((node) => node.dataset.id);
  const place = ({ id }) => (shown.includes(id) ? shown.indexOf(id) : shown.length);
  calls.sort((a, b) => place(a) - place(b));
  sync(parent, calls, {
    key: ({ id }) => id,
    version: () => 1,
    render: ({ id, job, call }) => card(id, job, call, job.id !== here),
  });
}

function card(id, job, call, linked) {
  const asks = call.kind === "question";
  const decide = async (verb, body, done) => {
    await post(path`jobs/${job.id}/calls/${call.id}/${verb}`, { ...body, by: BY });
    node.closest("main")?.focus({ preventScroll: true });
    node.inert = true; // it goes with the next refresh, so the next card does not slide under a second click
    toast(done);
  };
  const input = asks
    ? h("textarea", { name: "text", rows: 1, required: true, placeholder: "Your answer", "aria-label": "Your answer" })
    : h("input", { placeholder: "Reason, if you deny", "aria-label": "Reason, if you deny" });
  const deny = () => decide("deny", { reason: input.value }, asks ? "Declined to answer." : `Denied ${call.name}.`);
  const controls = asks
    ? form(
        ".row",
        ({ text }) => decide("answer", { text }, "Answered."),
        input,
        h("div.row", button("", deny, "Decline"), h("button.primary", "Answer")),
      )
    : form(
        ".row",
        () => input.value.trim() && deny(), // Enter, after a reason
        input,
        h(
          "div.row",
          button("", deny, "Deny"),
          button(".primary", () => decide("approve", {}, `Approved ${call.name}.`), icon("check"), "Approve"),
        ),
      );
  const { question } = call.arguments;
  const node = h(
    "article.card.pending",
    { "data-id": id },
    h(
      "header",
      h("div.badge", icon(asks ? "person" : "lock")),
      h(
        "div",
        h("h2", h("bdi", job.agent), asks ? " has a question" : [" wants to call ", h("code", call.name)]),
        linked && h("p.line", job.parent && "Child job · ", h("a", { href: jobHref(job.id) }, job.title)),
        call.expires_at && h("p", `Expires ${moment(call.expires_at)}`),
      ),
    ),
    asks && typeof question === "string" ? text("p.prose", question) : pairs(call.arguments),
    controls,
  );
  return node;
}
