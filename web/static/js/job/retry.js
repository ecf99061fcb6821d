// Retries a job. If a limit stopped it, the person can raise that limit first.

import { asTenant, path, post } from "../api.js";
import { h } from "../dom.js";
import { number } from "../format.js";
import { draftForm } from "../forms.js";
import { icon } from "../icons.js";
import { may } from "../me.js";
import { limitsOf } from "../pages/job-fields.js";
import { button, dialog, field } from "../parts.js";
import { canContinue } from "./kinds.js";

const LIMITS = { max_steps: "Steps", max_tokens: "Tokens", max_cost: "Cost in dollars", max_seconds: "Seconds" };
const WHOLE = ["max_steps", "max_tokens"];
const DEFAULT_MAX_STEPS = 200; // a worker's, where nothing sets one

/** The caps that several jobs share, by the reason that they give. */
const SHARED = {
  group_max_cost: (job) => ({
    label: "The group's cap in dollars",
    scope: "manage",
    api: asTenant(job.tenant),
    route: path`groups/${job.group}`,
  }),
  tenant_max_cost: (job) => ({
    label: "The tenant's cap in dollars",
    scope: "operator",
    api: asTenant(null),
    route: path`tenants/${job.tenant}`,
  }),
};

export const mayRetry = (job) => may("submit") && ["failed", "cancelled"].includes(job.status) && canContinue(job);

/** `ranUnder()` gives the limits that the job really had. `onRetried(job)` gets the retry. */
export function retryButton(kind, job, ranUnder, onRetried) {
  const retry = async (key, limits) =>
    onRetried(await post(path`jobs/${job.id}/retry`, { limits, idempotency_key: key }));
  const content = [icon("retry"), "Retry"];
  if (job.reason in LIMITS || job.reason in SHARED || job.reason === "unknown_price")
    return button(kind, () => askForLimits(job, ranUnder() ?? job.limits, retry), content);
  return draftForm(`retry ${job.id}`, ".retry", (_, key) => retry(key), h(`button${kind}`, content));
}

async function askForLimits(job, ranUnder, retry) {
  const { reason, limits } = job;
  const shared = SHARED[reason]?.(job);
  const cap = shared && may(shared.scope) ? (await shared.api.get(shared.route)).max_cost : null;
  // The strictest limit wins, so one that the agent or the mode has set cannot be raised from here.
  const byDefault = reason === "max_steps" && limits.max_steps == null && ranUnder.max_steps === DEFAULT_MAX_STEPS;
  const fixed = !byDefault && ranUnder[reason] != null && ranUnder[reason] !== limits[reason];

  async function submit(values, key) {
    if (cap != null && Number(values.shared) !== cap)
      await shared.api.patch(shared.route, { max_cost: Number(values.shared) });
    await retry(key, limitsOf(values));
    node.close();
  }

  const amount = (name, value, more) =>
    h("input", {
      name,
      value,
      type: "number",
      ...(WHOLE.includes(name) ? { min: 1 } : { min: 1e-6, step: "any" }),
      ...more,
    });
  const own = ([name, label]) => {
    const raise = name === reason && !fixed;
    const value = raise && ranUnder[name] ? 2 * ranUnder[name] : limits[name];
    const input = amount(name, value, { autofocus: raise, placeholder: "Default" });
    return field(
      label,
      input,
      name === reason &&
        ranUnder[name] &&
        `Stopped at ${name === "max_cost" ? `$${ranUnder[name]}` : number(ranUnder[name])}`,
    );
  };
  const node = dialog(
    "Retry",
    draftForm(
      `retry limits ${job.id}`,
      ".fields",
      submit,
      h("p", "The retry goes on from where this job stopped. Its own limits count from zero again."),
      reason === "unknown_price" &&
        h(
          "p.warning",
          "The model has no known price, so it cannot run under a cost limit. Clear that, or set AIRWING_PRICES.",
        ),
      fixed &&
        h("p.warning", "The agent or the mode set this limit. A retry gets as much again, and cannot be given more."),
      shared &&
        (cap != null
          ? field(shared.label, amount("shared", cap, { required: true, autofocus: true }), "Other jobs share it.")
          : !may(shared.scope) && h("p.warning", "This key cannot raise the shared cap that stopped the job.")),
      h("div.columns.limits", Object.entries(LIMITS).map(own)),
      !fixed && h("small", "A lower limit of the agent or the mode still applies."),
      h("footer", h("button.primary", "Retry with these limits")),
    ),
  );
}
