import { get, pageLink } from "./api.js";
import { h } from "./dom.js";
import { compact, count, dollars, percent, plural, range, reason } from "./format.js";
import { bar, button, card, caveats, code, heading, name, note, saved, savingsStats, table } from "./parts.js";
import { isAllTime, periodPicker, undatedWarning } from "./period.js";
import { shadow } from "./shadow.js";

export async function overview({ since, until }, server) {
  const data = await get("overview", { since, until });
  const paused = data.paused?.length > 0 && h("p", { class: "callout warn" }, "Compaction is paused, so requests pass through. ", h("code", {}, "stateproxy resume"), " turns it back on.");
  if (!data.totals.calls && isAllTime(data.period)) return [heading("Overview", "No request has arrived yet."), paused, connect(server)];
  const traffic = isAllTime(data.period) ? "All traffic that this store has seen" : "The traffic of these days";
  const top = [
    heading("Overview", `${traffic}, against what pass-through would have cost.`, button(plural(data.sessions, "session"), pageLink("sessions"))),
    periodPicker("overview", data.period),
    paused,
    undatedWarning(data),
  ];
  if (!data.totals.calls) return [top, note("No request was booked in this period.")];
  return [
    top,
    savingsStats(data),
    caveats(data),
    h("div", { class: "columns" }, handling(data.totals), health(data.totals)),
    data.totals.shadow && await shadow({ since, until }),
    groups(data.groups ?? []),
    data.teams.some(({ team }) => team) && teams(data.teams),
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

function spent({ totals }) {
  const { amount = 0, amount_no_cache: uncached = 0 } = totals.usd ?? {};
  return totals.usd ? range({ low: Math.min(amount, uncached), high: Math.max(amount, uncached) }, dollars) : "no price";
}

function teams(rows) {
  return card("By team", table("Spend by team", [
    { title: "Team", cell: (t) => name(t.team), kind: "name" },
    { title: "Steps", cell: (t) => count(t.totals.steps), kind: "number wide" },
    { title: "Tokens used", cell: (t) => compact(t.savings.sent_tokens), kind: "number wide" },
    { title: "Spent", cell: spent, kind: "number" },
    { title: "Money saved", cell: (t) => (t.savings.usd ? range(t.savings.usd, dollars) : "no price"), kind: "number wide" },
    { title: "Bill saved", cell: saved, kind: "number" },
  ], rows.toSorted((a, b) => b.totals.steps - a.totals.steps)));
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
