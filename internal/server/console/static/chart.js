// Prompt size by step. Positions are percentages, so text keeps its size at any width.
import { h, svg } from "./dom.js";
import { compact, count, plural } from "./format.js";
import { swatch } from "./parts.js";

const gridLines = 4;
const mostLabels = 6;

const sent = (step) => step.usage?.prompt ?? 0;
const passed = (step) => step.baseline?.prompt ?? 0;
const largest = (steps, size) => steps.reduce((most, step) => Math.max(most, size(step)), 0);

function roundUp(n) {
  const power = 10 ** Math.floor(Math.log10(Math.max(n, 1)));
  return power * [1, 2, 3, 4, 5, 6, 8, 10].find((factor) => factor * power >= n);
}

// Charts that are to be compared share a scale.
export function scaleFor(...runs) {
  const all = runs.flat();
  return {
    top: gridLines * roundUp(Math.max(largest(all, sent), largest(all, passed)) / gridLines),
    steps: Math.max(2, ...runs.map((steps) => steps.length)),
  };
}

export function chart(steps, scale, selected) {
  const x = (number) => (100 * (number - 1)) / (scale.steps - 1);
  const y = (tokens) => 100 - (100 * tokens) / scale.top;
  // A step that was refused has no size, which is not a size of 0.
  const measured = steps.filter(sent);
  const line = (size, kind) => {
    const points = measured.map((step) => `${x(step.number)},${y(size(step))}`);
    return svg("polyline", { class: `line ${kind}`, points: [points[0], ...points].join(" ") });
  };
  const gap = [...measured.map((s) => `${x(s.number)},${y(passed(s))}`), ...measured.toReversed().map((s) => `${x(s.number)},${y(sent(s))}`)];
  const upright = (step, kind) => svg("line", { class: kind, x1: `${x(step.number)}%`, x2: `${x(step.number)}%`, y2: "100%" });
  const folds = steps.filter((step) => step.own.some((call) => call.kind === "fold"));
  const summary = `Prompt tokens over ${plural(steps.length, "step")}, with ${plural(folds.length, "fold")}. ` +
    `The largest prompt sent had ${count(largest(steps, sent))}; pass-through's would have had ${count(largest(steps, passed))}.`;
  return h("figure", {},
    h("figcaption", { class: "legend" },
      h("span", {}, swatch("sent"), "Sent"), h("span", {}, swatch("passed"), "Pass-through"), folds.length > 0 && h("span", {}, swatch("notes"), "Fold")),
    h("div", { class: "chart" }, svg("svg", { role: "img", "aria-label": summary, "data-steps": selected && scale.steps },
      axes(scale, x, y),
      svg("svg", { viewBox: "0 0 100 100", preserveAspectRatio: "none" }, svg("polygon", { class: "gap", points: gap.join(" ") }), line(passed, "passed"), line(sent, "sent")),
      svg("g", {}, folds.map((step) => upright(step, "fold"))),
      selected && upright(selected, "cursor"))));
}

function axes(scale, x, y) {
  const levels = Array.from({ length: gridLines + 1 }, (_, i) => (i * scale.top) / gridLines);
  const every = roundUp(scale.steps / mostLabels);
  const numbers = new Set([1, ...Array.from({ length: Math.floor(scale.steps / every) }, (_, i) => (i + 1) * every)]);
  return svg("g", {},
    levels.map((level) => [
      svg("line", { class: "grid", x2: "100%", y1: `${y(level)}%`, y2: `${y(level)}%` }),
      svg("text", { x: -8, y: `${y(level)}%`, dy: 4, "text-anchor": "end" }, compact(level)),
    ]),
    [...numbers].map((number) => svg("text", { x: `${x(number)}%`, y: "100%", dy: 18, "text-anchor": "middle" }, count(number))));
}
