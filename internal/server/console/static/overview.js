import { get, pageLink } from "./api.js";
import { h } from "./dom.js";
import { compact, count, dollars, percent, plural, range, reason } from "./format.js";
import { bar, button, card, caveats, code, heading, name, note, saved, savingsStats, table } from "./parts.js";
import { shadow } from "./shadow.js";

export async function overview(_parameters, server) {
  const data = await get("overview");
  const paused = data.paused?.length > 0 && h("p", { class: "callout warn" }, "Compaction is paused, so requests pass through. ", h("code", {}, "stateproxy resume"), " turns it back on.");
  if (!data.totals.calls) return [heading("Overview", "No request has arrived yet."), paused, connect(server)];
  return [
    heading("Overview", "All traffic that this store has seen, against what pass-through would have cost.", button(plural(data.sessions, "session"), pageLink("sessions"))),
    paused,
    savingsStats(data),
    caveats(data),
    h("div", { class: "columns" }, handling(data.totals), health(data.totals)),
    data.totals.shadow && await shadow(),
    groups(data.groups ?? []),
  ];
}

function connect(server) {
  const base = (server.agent_url || "http://127.0.0.1:8484").replace(/\/\/(0\.0\.0\.0|\[::\]):/, `//${location.hostname}:`);
  return card("Connect an agent", h("ol", { class: "guide" },
    h("li", {}, "Point the agent at the proxy. Its API key passes through as it is.", code("Command", `export OPENAI_BASE_URL=${base}/v1`)),
    h("li", {}, "Run the agent as usual. Its first request appears here within seconds."),
    h("li", {}, "Or look around first, on a simulated task that needs no key.", code("Command", "stateproxy demo --serve"))));
}

function handling(totals) {
  const passed = Object.entries(totals.passthrough ?? {}).sort(([, a], [, b]) => b - a);
  const rows = [
    { label: "Compacted", size: totals.compacted ?? 0, kind: "sent" },
    ...passed.map(([why, size]) => ({ label: reason(why), size, kind: "passed" })),
  ];
  return card("What was compacted, and why the rest passed through", h("ul", { class: "shares" }, rows.map((row) =>
    h("li", {}, h("span", {}, row.label), h("span", { class: "note" }, `${count(row.size)} · ${percent(row.size / Math.max(totals.steps, 1))}`), bar([row], totals.steps)))));
}

function health(totals) {
  const rows = [
    ["Steps that failed", count(totals.errors)],
    ["Repeated actions", count(totals.repeated)],
    ["Cold starts", count(totals.cold_starts)],
    ["Rejected patches", count(totals.rejected)],
    ["Folds", count(totals.folds)],
    ["Doubtful folds", count(totals.doubtful)],
    ["Repairs", count(totals.repairs)],
    ["Recalls", count(totals.recalls)],
    ["Retries", count(totals.retries)],
    ["Mean wait per step", `${count((totals.latency_ms ?? 0) / Math.max(totals.steps, 1))} ms`],
  ];
  return card("Health", h("dl", { class: "facts" }, rows.map(([label, value]) => h("div", {}, h("dt", {}, label), h("dd", {}, value)))));
}

function groups(rows) {
  return card("By route and model", table("Savings by route and model", [
    { title: "Route", cell: (g) => name(g.route), kind: "wide" },
    { title: "Model", cell: (g) => name(g.model), kind: "name" },
    { title: "Steps", cell: (g) => count(g.totals.steps), kind: "number" },
    { title: "Tokens used", cell: (g) => compact(g.savings.sent_tokens), kind: "number wide" },
    { title: "Pass-through", cell: (g) => compact(g.savings.passthrough_tokens), kind: "number wide" },
    { title: "Money saved", cell: (g) => (g.savings.usd ? range(g.savings.usd, dollars) : g.savings.withheld ? "unknown" : "no price"), kind: "number wide" },
    { title: "Bill saved", cell: saved, kind: "number" },
  ], rows.toSorted((a, b) => b.totals.steps - a.totals.steps)),
  note("Pass-through is computed, for the same steps. Only an experiment shows whether agents take more steps or succeed less."));
}
