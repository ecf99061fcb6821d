// The charts of usage: stacked bars by day, and a ranking. Each series has a pattern as well as a colour.

import { fill, h, svg } from "../dom.js";
import { count, percent } from "../format.js";
import { dayName, nameOf, total } from "./usage-figures.js";

const [HEIGHT, TOP, BOTTOM, LEFT, RIGHT] = [250, 22, 24, 58, 6];
const LABEL_PX = 64;
const MOST_BAR_PX = 44;
const MOST_RANKED = 8;
// Drawn over the colour, on a tile of 8 by 8. The last is for the rest together.
const PATTERNS = [
  "",
  "M-2 2l4-4M0 8l8-8M6 10l4-4",
  "M2 2h.01M6 6h.01",
  "M0 2h8M0 6h8",
  "M-2 6l4 4M0 0l8 8M6-2l4 4",
  "M2 0v8M6 0v8",
];

/** The largest first. Unpriced rows have no cost, so their tokens break the tie. */
export const ranked = (rows, { valueOf }) =>
  rows.toSorted((a, b) => valueOf(b) - valueOf(a) || b.unpriced_tokens - a.unpriced_tokens);

/** Up to six series, from the totals `groups` and the rows by day and `by`. The last may stand for all the rest. */
export function seriesOf(groups, rows, by, measure) {
  const named = ranked(groups, measure).slice(0, PATTERNS.length - (groups.length > PATTERNS.length));
  const places = new Map(named.map((group, index) => [group[by], index]));
  const members = Map.groupBy(rows, (row) => places.get(row[by]) ?? named.length);
  const names = named.map((group) => nameOf(group, by));
  if (groups.length > named.length) names.push(count(groups.length - named.length, "other"));
  return names.map((name, index) => ({ name, rows: members.get(index) ?? [] }));
}

const pattern = (d, index) =>
  svg(
    `pattern.series-${index}`,
    { id: `series-${index}`, width: 8, height: 8, patternUnits: "userSpaceOnUse" },
    svg("rect", { width: 8, height: 8 }),
    d && svg("path", { d }),
  );

const swatch = (...content) => svg("svg.swatch", { viewBox: "0 0 14 14", "aria-hidden": "true" }, content);
const diamond = (x, y, size = 4) =>
  svg("path.unpriced", { d: `M${x} ${y - size}l${size} ${size}-${size} ${size}-${size}-${size}Z` });

/** A round step that covers `most` in up to four. */
function stepFor(most) {
  const unit = 10 ** Math.floor(Math.log10(most / 4));
  return unit * [1, 2, 5, 10].find((times) => 4 * times * unit >= most);
}

/** `days` are all the dates of the period. The pointer or the arrow keys choose one, and the legend shows its figures. */
export function dailyChart(days, series, measure) {
  const byDay = series.map(({ rows }) => Map.groupBy(rows, (row) => row.day));
  const stacks = days.map((day) => byDay.map((rows) => total(rows.get(day) ?? [])));
  const [sums, whole] = [stacks.map(total), series.map(({ rows }) => total(rows))];
  const most = Math.max(...sums.map(measure.valueOf));
  const step = most ? stepFor(most) : 1;
  const steps = Math.max(1, Math.ceil(most / step - 1e-9));
  const y = (value) => HEIGHT - BOTTOM - (value / (steps * step)) * (HEIGHT - TOP - BOTTOM);
  const [plot, legend] = [svg("svg", { height: HEIGHT, "aria-hidden": "true" }), h("div.usage-legend")];
  const cursor = svg("rect.cursor", { y: 4, height: HEIGHT - BOTTOM - 4, rx: 4 });
  let [chosen, slot] = [null, 0];

  function draw(width) {
    slot = (width - LEFT - RIGHT) / days.length;
    const bar = Math.min(MOST_BAR_PX, 0.72 * slot);
    const middle = (index) => LEFT + (index + 0.5) * slot;
    const every = Math.ceil(LABEL_PX / slot);
    const level = (_, index) => [
      svg("path.level", { d: `M${LEFT} ${y(index * step)}H${width - RIGHT}` }),
      most > 0 &&
        svg("text", { x: LEFT - 8, y: y(index * step) + 4, "text-anchor": "end" }, measure.tick(index * step)),
    ];
    function column(parts, index) {
      let below = 0;
      const piece = (part, place) => {
        const [from, to] = [y(below), y((below += measure.valueOf(part)))];
        const box = { x: middle(index) - bar / 2, y: to, width: bar, height: from - to };
        return (
          to < from &&
          svg("rect.piece", {
            ...box,
            fill: `url(#series-${place})`,
            "stroke-width": Math.min(1, bar / 12, box.height / 4),
          })
        );
      };
      return [
        parts.map(piece),
        measure.lacks(sums[index]) && diamond(middle(index), y(below) - 9, Math.max(2, Math.min(4, slot / 2.5))),
        index % every === 0 &&
          middle(index) < width - 20 &&
          svg("text", { x: middle(index), y: HEIGHT - 6, "text-anchor": "middle" }, dayName(days[index])),
      ];
    }
    fill(
      plot,
      svg("defs", PATTERNS.map(pattern)),
      cursor,
      Array.from({ length: steps + 1 }, level),
      stacks.map(column),
    );
    choose(chosen);
  }

  function choose(index) {
    chosen = index === null ? null : Math.max(0, Math.min(days.length - 1, index));
    const parts = chosen === null ? whole : stacks[chosen];
    const title = chosen === null ? "Whole period" : dayName(days[chosen], { weekday: "short", year: "numeric" });
    const entry = (mark, name, value) =>
      h("li", mark, h("bdi.line", { title: name }, name), value && h("strong", value));
    const written = (part) => (part.calls ? measure.write(part) : "–");
    fill(
      legend,
      h("p", h("span.soft", title), " ", h("strong", written(total(parts)))),
      h(
        "ul",
        series.map(({ name }, place) =>
          entry(
            swatch(svg("rect", { width: 14, height: 14, rx: 3, fill: `url(#series-${place})` })),
            name,
            written(parts[place]),
          ),
        ),
        whole.some(measure.lacks) && entry(swatch(diamond(7, 7)), "Day with unpriced tokens"),
      ),
    );
    cursor.setAttribute("x", LEFT + chosen * slot);
    cursor.setAttribute("width", chosen === null ? 0 : slot);
    const said = series.flatMap(({ name }, place) => (parts[place].calls ? `${name} ${written(parts[place])}` : []));
    frame.ariaValueNow = 1 + (chosen ?? days.length - 1);
    frame.ariaValueText = `${title}: ${said.length ? [written(total(parts)), ...said].join(", ") : "no usage"}`;
  }

  function onkeydown(event) {
    const at = chosen ?? days.length - 1;
    const moves = {
      ArrowLeft: at - 1,
      ArrowRight: at + 1,
      PageUp: at - 7,
      PageDown: at + 7,
      Home: 0,
      End: days.length,
      Escape: null,
    };
    if (!(event.key in moves) || event.altKey || event.metaKey) return;
    event.preventDefault();
    choose(moves[event.key]);
  }

  const point = ({ clientX }) => choose(Math.floor((clientX - frame.getBoundingClientRect().left - LEFT) / slot));
  const frame = h(
    "div.usage-plot",
    {
      role: "slider",
      tabindex: 0,
      "aria-label": `${measure.name} by day`,
      "aria-valuemin": 1,
      "aria-valuemax": days.length,
      onkeydown,
      onpointermove: point,
      onpointerdown: point,
      onpointerleave: ({ pointerType }) => pointerType === "mouse" && choose(null),
      onfocus: () => choose(chosen ?? days.length),
      onblur: () => choose(null),
    },
    plot,
  );
  choose(null);
  new ResizeObserver(() => frame.clientWidth > LEFT + RIGHT && draw(frame.clientWidth)).observe(frame);
  return h("div.usage-chart", frame, legend);
}

/** The largest rows, each with a bar for its share. `linkOf(row)` may give an address. */
export function ranking(rows, by, measure, linkOf) {
  const sorted = ranked(rows, measure);
  const cut = MOST_RANKED - (rows.length > MOST_RANKED);
  const shown = sorted.slice(0, cut).map((row) => [nameOf(row, by), row, linkOf(row)]);
  if (rows.length > cut) shown.push([count(rows.length - cut, "other"), total(sorted.slice(cut))]);
  const sum = measure.valueOf(total(rows));
  function line([name, row, href]) {
    const share = sum && measure.valueOf(row) / sum;
    return h(
      "li",
      h(href ? "a.line" : "bdi.line", { href, title: name, dir: "auto" }, name),
      h("span.figure", measure.write(row)),
      h(
        "div.share",
        svg(
          "svg",
          { height: 6, "aria-hidden": "true" },
          svg("rect.track", { width: "100%", height: 6, rx: 3 }),
          svg("rect", { width: `${100 * share}%`, height: 6, rx: 3 }),
        ),
        h("small.figure", share ? percent(share) : "–"),
      ),
    );
  }
  return h("ol.ranking", shown.map(line));
}
