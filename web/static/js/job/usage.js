// Exact figures of tokens and cost.

import { number, tokensOf } from "../format.js";

const money = new Intl.NumberFormat("en", { style: "currency", currency: "USD", maximumFractionDigits: 9 });

/** As in "7,102 in, 85 out · $0.004581". */
export const spent = ({ input_tokens, output_tokens, cost }) =>
  `${number(input_tokens)} in, ${number(output_tokens)} out${cost ? ` · ${money.format(cost)}` : ""}`;

/** A job's `totals`, as names and values, and its `parts` with their tokens and cost, if it has more than replies. */
export function usageOf({ usage }, { steps, summaries }, children) {
  const totals = [
    ["Input tokens", number(usage.input_tokens)],
    usage.cached_tokens > 0 && ["Read from cache", number(usage.cached_tokens)],
    usage.cache_write_tokens > 0 && ["Written to cache", number(usage.cache_write_tokens)],
    ["Output tokens", number(usage.output_tokens)],
    ["Cost", costOf([usage])],
  ];
  const replies = steps.map((step) => step.reply.usage);
  const parts = Object.entries({ Replies: replies, Summaries: summaries, Children: children.map((job) => job.usage) })
    .filter(([, usages]) => usages.length > 0)
    .map(([name, usages]) => [name, number(sum(usages.map(tokensOf))), costOf(usages)]);
  return { totals: totals.filter(Boolean), parts: summaries.length + children.length > 0 ? parts : [] };
}

const sum = (values) => values.reduce((total, value) => total + value, 0);

const costOf = (usages) =>
  usages.some((usage) => usage.cost == null && tokensOf(usage) > 0)
    ? "No price"
    : money.format(sum(usages.map((usage) => usage.cost ?? 0)));
