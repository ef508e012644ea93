// Spend by day, against pass-through.
import { pageLink } from "./api.js";
import { h, svg } from "./dom.js";
import { compact, count, dollars } from "./format.js";
import { card, note, saved, spent, swatch, table } from "./parts.js";

const inDollars = { title: "Dollars", format: dollars, sent: (day) => day.totals.usd?.amount ?? 0, passed: (day) => day.totals.baseline_usd?.amount ?? 0 };
const inTokens = { title: "Tokens", format: compact, sent: (day) => day.savings.sent_tokens, passed: (day) => day.savings.passthrough_tokens };

const failed = ({ totals }) => (totals.errors ?? 0) + (totals.failed_folds ?? 0);
const dayLink = ({ day }) => pageLink("overview", { since: day, until: day });

export function trend(days) {
  const active = days.filter((day) => day.totals.calls);
  if (days.length < 2 || active.length === 0) return false;
  const unit = active.some(({ totals }) => totals.unpriced) || !active.some(inDollars.sent) ? inTokens : inDollars;
  const top = Math.max(...active.map(unit.sent), ...active.map(unit.passed)) || 1;
  const x = (slot) => `${(100 * slot) / days.length}%`;
  const column = (slot, size, kind) => svg("rect", { class: kind, x: x(slot), width: x(0.38), y: `${100 - (100 * size) / top}%`, height: `${(100 * size) / top}%` });
  const label = (text, attributes) => svg("text", { "text-anchor": "end", ...attributes }, text);
  return card(`${unit.title} by day`,
    h("div", { class: "legend" },
      h("span", {}, swatch("sent"), "Used"), h("span", {}, swatch("passed"), "Pass-through"), active.some(failed) && h("span", {}, swatch("failed"), "Had failures")),
    h("div", { class: "chart trend" }, svg("svg", { role: "img", "aria-label": `${unit.title} by day. The table below has the figures.` },
      [0, 0.5, 1].map((share) => [
        svg("line", { class: "grid", x2: "100%", y1: `${100 - 100 * share}%`, y2: `${100 - 100 * share}%` }),
        label(unit.format(share * top), { x: -8, y: `${100 - 100 * share}%`, dy: 4 }),
      ]),
      days.map((day, i) => day.totals.calls > 0 && svg("g", {},
        svg("title", {}, `${day.day}: ${unit.format(unit.sent(day))}, pass-through ${unit.format(unit.passed(day))}, ${count(failed(day))} failed`),
        column(i + 0.1, unit.sent(day), "sent"),
        column(i + 0.52, unit.passed(day), "passed"),
        failed(day) > 0 && svg("circle", { class: "failed", cx: x(i + 0.5), cy: -9, r: 4 }))),
      label(days[0].day, { y: "100%", dy: 18, "text-anchor": "start" }),
      label(days.at(-1).day, { x: "100%", y: "100%", dy: 18 }))),
    unit === inDollars && active.some(({ totals }) => totals.caching_unknown) && note("Where replies do not show whether prompts are cached, the columns assume that they are."),
    h("details", {}, h("summary", {}, "Figures by day"), table("Figures by day", [
      { title: "Day", cell: (day) => h("a", { href: dayLink(day) }, day.day) },
      { title: "Steps", cell: (day) => count(day.totals.steps), kind: "number" },
      { title: "Failures", cell: (day) => h("span", { class: failed(day) > 0 && "bad" }, count(failed(day))), kind: "number" },
      { title: "Tokens used", cell: (day) => compact(day.savings.sent_tokens), kind: "number" },
      { title: "Spent", cell: spent, kind: "number" },
      { title: "Bill saved", cell: saved, kind: "number" },
    ], active.toReversed())));
}
