// What one step kept and cut.
import { get } from "./api.js";
import { h } from "./dom.js";
import { count, estimate, plural, reason } from "./format.js";
import { badge, bar, code, note, swatch } from "./parts.js";

// Returns the agent's calls, each with the other rows that were made during or after it.
export function stepsOf(calls) {
  const steps = calls.filter((call) => call.kind === "agent").map((call, i) => ({ ...call, number: i + 1, own: [] }));
  let passed = 0;
  for (const call of calls) {
    if (call.kind === "agent") passed++;
    else steps[Math.max(passed - 1, 0)]?.own.push(call);
  }
  return steps;
}

export function stepDetail(step, total) {
  const { exchanges = 0, cut = 0, ...tokens } = step.layout ?? {};
  const parts = [
    { label: "Tools, system prompt and task", size: tokens.procedure_tokens, kind: "procedure" },
    { label: "Σ and its instructions", size: tokens.notes_tokens, kind: "notes" },
    { label: `${plural(exchanges - cut, "exchange")} kept`, size: tokens.kept_tokens, kind: "sent" },
    { label: `${plural(cut, "exchange")} cut`, size: tokens.cut_tokens, kind: "passed" },
  ];
  const sizes = `${estimate(count(step.usage?.prompt), step.estimated)} tokens sent, ${count(step.baseline?.prompt)} by pass-through, ${count(step.latency_ms)} ms`;
  return h("div", { class: "step" },
    h("input", { type: "range", name: "step", min: 1, max: total, value: step.number, "aria-label": "Step" }),
    h("p", {},
      h("strong", {}, `Step ${count(step.number)}`),
      step.reason ? badge(`Passed through: ${reason(step.reason)}`) : badge("compacted", "good"),
      (step.failed || step.status >= 400) && badge(step.status >= 400 ? `status ${step.status}` : "failed", "bad"),
      step.cold_start && badge("cold start", "warn"),
      step.repeated && badge("repeated action", "warn"),
      step.own.map((call) => badge(call.failed ? `${call.kind} failed` : call.kind, call.failed ? "bad" : "")),
      h("span", { class: "note" }, sizes)),
    bar(parts, parts.reduce((sum, { size = 0 }) => sum + size, 0)),
    h("div", { class: "legend" }, parts.map(({ label, size, kind }) => h("span", {}, swatch(kind), label, h("b", {}, estimate(count(size), size))))));
}

// A captured request never changes and can be large, so it is not fetched on each refresh.
let lastCapture = {};

export async function stepText(session, step, server) {
  if (!step.capture || !server.capture) return note("Sizes only. The text of a request is kept only under --capture.");
  try {
    if (lastCapture.call !== step.id) lastCapture = { call: step.id, ...(await get("session/request", { id: session.id, call: step.id })) };
  } catch (error) {
    return note(error.message);
  }
  const { exchanges } = lastCapture;
  const cut = step.layout?.cut ?? 0;
  const group = (title, from, to) => h("details", {},
    h("summary", {}, `${title}: ${plural(to - from, "exchange")}`),
    to > from && code(title, exchanges.slice(from, to).map((exchange, i) => [h("b", {}, `Exchange ${from + i + 1}\n`), `${exchange}\n\n`])));
  return h("div", {}, group("Cut", 0, cut), group("Kept", cut, exchanges.length));
}
