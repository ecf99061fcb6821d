// The context chart's card: pointing at a step, choosing one, and zooming, by mouse, touch or keyboard.

import { fill, h, svg } from "../dom.js";
import { number, percent } from "../format.js";
import { icon } from "../icons.js";
import { perFrame } from "../timing.js";
import { plot } from "./plot.js";

const DRAG_PIXELS = 8;
const LEAST_ZOOM = 12;

export function contextChart(story, signal, onChoose) {
  let shape = null;
  let zoom = null; // [first, last] step
  let [chosen, pointed, dragFrom] = [null, null, null];
  const range = () => zoom ?? [1, story.steps.length];
  const [drawing, chosenBand, pointedBand] = [
    svg("g"),
    svg("rect.band.chosen", { rx: 3 }),
    svg("rect.band", { rx: 3 }),
  ];
  const canvas = svg("svg", { "aria-hidden": "true" }, pointedBand, drawing, chosenBand);
  const tip = h("div.tip", { hidden: true });
  const surface = h(
    "div.surface",
    { role: "slider", tabindex: 0, "aria-label": "Step", "aria-valuemin": 1 },
    canvas,
    tip,
  );
  const reset = h("button.small", { hidden: true, onclick: () => (zoomTo(null), surface.focus()) }, "Show all steps");
  const swatch = (kind, name) => h("span", h("i", { class: kind }), name);
  const [cached, freed] = [swatch("cached", "Cached input"), swatch("freed", "Freed")];
  const legend = h("div.legend", swatch("fresh", "Input tokens"), cached, freed);
  const hint = h("p.soft.roomy", "Click a step to see what the model saw. Drag to zoom.");
  const node = h(
    "section.card.chart",
    { hidden: true },
    h("header", h("h2", "Context window"), hint, reset, legend),
    surface,
  );

  function draw() {
    const any = story.steps.length > 0 && story.start;
    [node.hidden, reset.hidden] = [!any, !zoom];
    if (!any || !surface.clientWidth) return;
    cached.hidden = !story.steps.some((step) => step.cached);
    freed.hidden = !story.steps.some((step) => step.marks.some((mark) => mark.before));
    shape = plot(story, ...range(), surface.clientWidth);
    canvas.setAttribute("height", shape.height);
    surface.ariaValueMax = story.steps.length;
    fill(drawing, shape.nodes);
    point(pointed);
  }

  function band(rect, first, last = first) {
    const [low, high] = range();
    const width = first && first >= low && last <= high ? Math.max(2, shape.slot * (last - first + 1)) : 0;
    const box = { x: shape.x(first ?? low), y: shape.top, width, height: shape.height - shape.top };
    for (const [name, value] of Object.entries(box)) rect.setAttribute(name, value);
  }

  function point(at) {
    pointed = at;
    band(pointedBand, at);
    band(chosenBand, chosen);
    const step = story.steps[(at ?? chosen ?? story.steps.length) - 1];
    surface.ariaValueNow = step.number;
    surface.ariaValueText = [
      `Step ${step.number}`,
      `${step.tokens} tokens`,
      ...step.marks.map((mark) => mark.text),
    ].join(". ");
    tip.hidden = !at;
    if (!at) return;
    fill(tip, describe(step));
    const [x, room] = [shape.x(at), tip.offsetWidth + 10];
    tip.style.left = `${Math.max(0, x + shape.slot + room < shape.width ? x + shape.slot + 10 : x - room)}px`;
  }

  function zoomTo(middle, span) {
    const [size, all] = [Math.max(LEAST_ZOOM, Math.round(span)), story.steps.length];
    const first = Math.max(1, Math.min(all - size + 1, Math.round(middle - (size - 1) / 2)));
    zoom = middle && size < all ? [first, first + size - 1] : null;
    draw();
  }

  const offset = (event) => event.clientX - surface.getBoundingClientRect().left;
  const dragged = (event) =>
    dragFrom !== null &&
    Math.abs(offset(event) - dragFrom) > DRAG_PIXELS &&
    [dragFrom, offset(event)].sort((a, b) => a - b).map(shape.stepAt);
  surface.onpointerdown = (event) => {
    if (event.button) return;
    dragFrom = offset(event);
    surface.setPointerCapture(event.pointerId);
  };
  surface.onpointermove = (event) => {
    const span = dragged(event);
    point(span ? null : shape.stepAt(offset(event)));
    if (span) band(pointedBand, ...span);
  };
  surface.onpointerup = (event) => {
    const span = dragged(event);
    if (span) zoomTo((span[0] + span[1]) / 2, span[1] - span[0] + 1);
    else if (dragFrom !== null) onChoose(shape.stepAt(offset(event)));
    dragFrom = null;
  };
  surface.onpointerleave = surface.onblur = () => point(null);
  surface.onpointercancel = () => (dragFrom = null);
  surface.onkeydown = (event) => {
    if (event.ctrlKey || event.metaKey || event.altKey) return;
    const [at, last, size] = [chosen ?? story.steps.length, story.steps.length, range()[1] - range()[0] + 1];
    const marked = story.steps.filter((step) => step.marks.length).map((step) => step.number);
    const moves = {
      ArrowLeft: at - 1,
      ArrowRight: at + 1,
      PageUp: marked.findLast((step) => step < at) ?? 1,
      PageDown: marked.find((step) => step > at) ?? last,
      Home: 1,
      End: last,
      Enter: at,
    };
    const scale = { "+": 0.5, "=": 0.5, "-": 2, Escape: Infinity }[event.key];
    if (scale) zoomTo(at, size * scale);
    else if (event.key in moves) onChoose((pointed = Math.min(last, Math.max(1, moves[event.key]))));
    else return;
    event.preventDefault();
  };

  const resized = new ResizeObserver(perFrame(draw));
  resized.observe(surface);
  signal.addEventListener("abort", () => resized.disconnect());

  return {
    node,
    draw,
    choose(step) {
      chosen = step;
      if (step && zoom && (step < zoom[0] || step > zoom[1])) zoomTo(step, zoom[1] - zoom[0] + 1);
      else if (shape) point(pointed);
    },
  };
}

function describe({ number: at, tokens, cached, reply, calls, marks }) {
  const names = [...new Set(calls.map((call) => call.name))].join(", ");
  const once = [...new Map(marks.map((mark) => [mark.text, mark])).values()];
  return [
    h(
      "div.row",
      h("strong.grow", `Step ${number(at)}`),
      h("strong", `${reply.estimated ? "≈ " : ""}${number(tokens)} tokens`),
    ),
    h(
      "p.soft.line",
      cached > 0 && `${percent(cached / tokens)} cached · `,
      names ? h("code", names) : "a reply without calls",
    ),
    once.slice(0, 6).map((mark) => h("p.marked", { class: mark.kind }, icon(mark.kind), mark.text)),
  ];
}
