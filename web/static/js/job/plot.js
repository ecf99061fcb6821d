// Draws the context chart: a bar for each step, the limits, and a lane for each kind of mark.
// All the bars of one colour are one path, so that thousands of steps are still a handful of elements.

import { svg } from "../dom.js";
import { compact, number } from "../format.js";
import { MARKS } from "./story.js";

const TOP = 22;
const HEIGHT = { short: 96, tall: 190 };
const AXIS = 26;
const LANE = 19;
const LEAST_SLOTS = 12;
const SHRINKS = ["summary", "rewind", "mask"];

/** The steps `from` to `to`, as SVG nodes and the geometry that the pointer needs. */
export function plot(story, from, to, width) {
  const steps = story.steps.slice(from - 1, to);
  const lanes = Object.keys(MARKS)
    .map((kind) => ({ kind, at: steps.filter((step) => step.marks.some((mark) => mark.kind === kind)) }))
    .filter(({ kind }) => story.steps.some((step) => step.marks.some((mark) => mark.kind === kind)));
  const [left, right] = [lanes.length ? 88 : 58, width - 4];
  const slot = (right - left) / Math.max(steps.length, LEAST_SLOTS);
  const limits = limitsOf(story);
  const peak = steps.reduce((most, step) => Math.max(most, step.tokens, before(step)), 1);
  // A limit far above the bars would flatten them, so it is named at the top and not drawn.
  const drawn = limits.filter(({ tokens }, index) => tokens <= (index ? 1.5 : 8) * peak);
  const labelled = slot >= 44; // then each bar has its figure over it
  const ceiling = (labelled ? 1.25 : 1.04) * Math.max(peak, ...drawn.map(({ tokens }) => tokens));
  const tall = story.steps.length > LEAST_SLOTS ? HEIGHT.tall : HEIGHT.short;
  const base = TOP + tall;
  const x = (step) => left + (step - from) * slot;
  const y = (tokens) => base - (tall * tokens) / ceiling;
  const gap = slot < 4 ? 0 : Math.max(1, slot * 0.18, slot - 44);
  const bar = (step, low, high) =>
    high > low ? box(x(step.number) + gap / 2, y(high), slot - gap, y(low) - y(high)) : "";
  const path = (kind, pieces) => svg("path", { class: kind, d: pieces.join("") });
  const label = (kind, x, y, content) => svg("text", { class: kind, x, y }, content);
  const beyond = limits.filter((limit) => !drawn.includes(limit));
  const height = base + AXIS + lanes.length * LANE + 2;

  const nodes = [
    ticks(0, ceiling, tall / 45).map((tokens) => [
      path("grid", [`M${left} ${y(tokens)}H${right}`]),
      label("end", left - 10, y(tokens) + 4, compact(tokens)),
    ]),
    ticks(from, to, (steps.length * slot) / 80).map((step) =>
      label("middle", x(step) + slot / 2, base + 16, number(step)),
    ),
    label("end", left - 10, base + 16, "Step"),
    SHRINKS.map((kind) =>
      path(
        `freed ${kind}`,
        steps.filter((step) => shrink(step) === kind).map((step) => bar(step, step.tokens, before(step))),
      ),
    ),
    path(
      "cached",
      steps.map((step) => bar(step, 0, step.cached)),
    ),
    path(
      "fresh",
      steps.map((step) => bar(step, step.cached, step.tokens)),
    ),
    labelled &&
      steps.map((step) =>
        label("middle", x(step.number) + slot / 2, y(Math.max(step.tokens, before(step))) - 5, compact(step.tokens)),
      ),
    drawn.map(({ name, tokens }, index) => [
      path("limit", [`M${left} ${y(tokens)}H${right}`]),
      label(index ? "limit end" : "limit", index ? right : left + 2, y(tokens) - 6, `${name} ${compact(tokens)}`),
    ]),
    label("end", right, 11, beyond.map(({ name, tokens }) => `↑ ${name} ${compact(tokens)}`).join("\u2003")),
    lanes.map(({ kind, at }, index) => {
      const middle = base + AXIS + (index + 0.5) * LANE;
      const dot =
        slot < 4 ? (cx) => box(cx - 1, middle - 5, 2, 10) : (cx) => `M${cx - 4} ${middle}a4 4 0 1 0 8 0a4 4 0 1 0-8 0`;
      return [
        path("grid", [`M${left} ${middle}H${right}`]),
        label(`lane end ${kind}`, left - 10, middle + 4, MARKS[kind]),
        path(
          `mark ${kind}`,
          at.map((step) => dot(x(step.number) + slot / 2)),
        ),
      ];
    }),
  ];
  const stepAt = (px) => Math.min(to, Math.max(from, from + Math.floor((px - left) / slot)));
  return { nodes, width, height, top: TOP - 4, slot, x, stepAt };
}

/** The limit that the context is kept under comes first. */
function limitsOf({ start, windowTokens }) {
  const window = { name: "Model window", tokens: windowTokens };
  const working = { name: "Working limit", tokens: start.working_tokens };
  return (working.tokens && working.tokens < window.tokens ? [working, window] : [window]).filter(
    ({ tokens }) => tokens,
  );
}

const before = (step) => Math.max(0, ...step.marks.map((mark) => mark.before ?? 0));
const shrink = (step) => SHRINKS.find((kind) => step.marks.some((mark) => mark.kind === kind));
const box = (x, y, width, height) =>
  `M${x.toFixed(2)} ${y.toFixed(1)}h${width.toFixed(2)}v${height.toFixed(1)}h${(-width).toFixed(2)}z`;

/** About `wanted` round whole numbers from `low` to `high`. */
function ticks(low, high, wanted) {
  const rough = Math.max(1, (high - low) / Math.max(2, wanted));
  const power = 10 ** Math.floor(Math.log10(rough));
  const stride = power * [1, 2, 5, 10].find((factor) => factor * power >= 0.75 * rough);
  const first = Math.ceil(low / stride);
  return Array.from({ length: Math.floor(high / stride) - first + 1 }, (_, index) => (first + index) * stride);
}
