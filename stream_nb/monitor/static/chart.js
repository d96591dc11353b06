// A chart over time, in SVG, with a legend that gives each series' present value.

import { clock, el } from "./common.js";

const [LEFT, TOP, BOTTOM] = [38, 8, 18];
// Points come every 2 s. A longer silence than this is drawn as a gap.
const GAP_SECONDS = 12;

function svg(tag, attributes, ...children) {
  const node = document.createElementNS("http://www.w3.org/2000/svg", tag);
  for (const [name, value] of Object.entries(attributes)) node.setAttribute(name, value);
  node.append(...children);
  return node;
}

/** The least round number at or above `value` whose half is round too. */
function ceiling(value) {
  const power = 10 ** Math.floor(Math.log10(value));
  return power * [1, 2, 3, 4, 6, 8, 10].find((step) => step * power >= value * (1 - 1e-9));
}

/** The points that have a value, in stretches without a gap. */
function stretches(points, value) {
  const found = [];
  for (const point of points.filter((point) => value(point) != null)) {
    const last = found.at(-1);
    if (last && point.time - last.at(-1).time < GAP_SECONDS) last.push(point);
    else found.push([point]);
  }
  return found;
}

function lines(points, series, place) {
  return series.toReversed().map(({ colour, value }) => {
    const parts = stretches(points, value).map((stretch) => stretch.map((point) => place(point, value(point))));
    return svg("path", { class: colour, d: parts.map(([first, ...rest]) => [`M${first}h0`, ...rest].join("L")).join("") });
  });
}

/** Shares of a whole, from the top down in the order of the legend. */
function bands(points, series, place) {
  const ceilings = new Map(points.map((point) => [point, 1]));
  return series.map(({ colour, value }) => {
    const parts = stretches(points, value).map((stretch) => {
      const upper = stretch.map((point) => place(point, ceilings.get(point)));
      for (const point of stretch) ceilings.set(point, Math.max(0, ceilings.get(point) - value(point)));
      const lower = stretch.map((point) => place(point, ceilings.get(point)));
      return `M${[...upper, ...lower.reverse()].join("L")}Z`;
    });
    return svg("path", { class: `band ${colour}`, d: parts.join("") });
  });
}

/**
 * The time axis ends at `now`, whether or not points come. `marks` are {name, time}.
 * `series` are {name, colour, value(point)}; `least` is the lowest top of the scale.
 */
export function draw(figure, { points, marks, now, current }, series, { least, format, tick, stacked = false }) {
  const [width, height] = [figure.clientWidth, stacked ? 180 : 112];
  const top = stacked ? 1 : ceiling(Math.max(least, ...series.flatMap(({ value }) => points.map((point) => value(point) ?? 0))));
  const start = points[0]?.time ?? now;
  const x = (time) => LEFT + (width - LEFT - 4) * (now > start ? (time - start) / (now - start) : 1);
  const y = (value) => TOP + (height - TOP - BOTTOM) * (1 - value / top);
  const place = (point, value) => `${x(point.time).toFixed(1)} ${y(value).toFixed(1)}`;
  const text = (x, y, anchor, words) => svg("text", { x, y, "text-anchor": anchor }, words);

  const chart = svg("svg", { viewBox: `0 0 ${width} ${height}`, height, "aria-hidden": true });
  for (const value of [0, top / 2, top]) {
    chart.append(svg("line", { x1: LEFT, x2: width, y1: y(value), y2: y(value) }));
    chart.append(text(LEFT - 6, y(value) + 4, "end", tick(value)));
  }
  chart.append(text(LEFT, height - 2, "start", clock(start)), text(width, height - 2, "end", clock(now)));
  chart.append(...(stacked ? bands : lines)(points, series, place));
  const shown = marks.filter(({ time }) => start <= time && time <= now);
  for (const { time } of shown) chart.append(svg("line", { class: "mark", x1: x(time), x2: x(time), y1: 0, y2: y(0) }));

  const latest = (value) => format(current && points.length ? value(points.at(-1)) : null);
  const legend = series.map(({ name, colour, value }) => el(`span.${colour}`, el("bdi", name), " ", el("b", latest(value))));
  legend.push(...shown.slice(0, 3).map(({ name, time }) => el("span.mark", `${name} ${clock(time)}`)));
  figure.replaceChildren(chart, el("figcaption", ...legend));
}
