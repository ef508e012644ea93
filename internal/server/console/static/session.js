import { apiLink, get, pageLink } from "./api.js";
import { chart, scaleFor } from "./chart.js";
import { h } from "./dom.js";
import { ago, count, plural } from "./format.js";
import { badge, button, card, caveats, code, heading, name, note, outcomeBadge, savingsStats, table } from "./parts.js";
import { patch, replay } from "./patches.js";
import { sessionColumns, sessionLink } from "./sessions.js";
import { stepDetail, stepsOf, stepText } from "./step.js";

const patchesShown = 20;

export async function session(parameters, server) {
  const data = await get("session", { id: parameters.id });
  const steps = stepsOf(data.calls ?? []);
  const step = steps[parameters.step - 1] ?? steps.at(-1);
  return [
    heading(name(data.id), describe(data), button("Compare", pageLink("sessions", { pick: data.id })), button("JSON", apiLink("session", { id: data.id }))),
    savingsStats(data),
    caveats(data),
    data.children && subagents(data.children),
    step && card("Prompt tokens by step", chart(steps, scaleFor(steps), step), stepDetail(step, steps.length), await stepText(data, step, server)),
    h("div", { class: "columns" }, state(data), patchLog(data, steps.slice(0, step?.number), parameters)),
  ];
}

export async function compare({ a, b }) {
  const both = await Promise.all([a, b].map((id) => get("session", { id })));
  const runs = both.map((data) => stepsOf(data.calls ?? []));
  const scale = scaleFor(...runs);
  return [
    heading("Compare", "Two sessions, on the same scale."),
    h("div", { class: "columns aligned" }, both.map((data, i) => h("div", { class: "side" },
      h("div", {}, h("h2", {}, h("a", { href: pageLink("session", { id: data.id }) }, name(data.id))), note(describe(data))),
      savingsStats(data),
      card("Prompt tokens by step", chart(runs[i], scale)),
      caveats(data),
      state(data)))),
  ];
}

function describe(data) {
  const labels = ["model", "route", "skill", "mode", "arm"].filter((key) => data[key]);
  const parent = data.parent && [". Subagent of ", sessionLink(data.parent)];
  return [labels.map((key) => badge([`${key} `, h("b", {}, name(data[key]))])), outcomeBadge(data), ` Active ${ago(data.last)}`, parent];
}

function subagents(children) {
  return card("Subagents",
    note("Each has a state of its own. Their figures are not in this session's."),
    table("Subagents", sessionColumns((child) => sessionLink(child.id)), children));
}

function state(data) {
  if (data.state_error) return card("Σ now", note(data.state_error));
  const covers = data.version ? `It covers ${count(data.watermark)} of ${plural(data.exchanges, "exchange")}.` : "No patch has been applied, so this is the initial state.";
  return card("Σ now", note(covers), code("State", JSON.stringify(data.state, null, 2)));
}

function patchLog(data, steps, { id, step, only }) {
  const states = replay(data.calls ?? []);
  const all = steps.flatMap((s) => [s, ...s.own].filter((call) => call.change).map((call) => ({ call, number: s.number })));
  const rejected = all.filter(({ call }) => call.change.outcome === "rejected");
  const chosen = only ? rejected : all;
  const shown = chosen.slice(-patchesShown).reverse();
  const earlier = chosen.at(-patchesShown - 1);
  const here = (changes) => pageLink("session", { id, step, only, ...changes });
  const filter = (text, value) => h("a", { class: "button", href: here({ only: value }), "aria-current": only === value && "true" }, text);
  return card(`Patches up to step ${count(steps.length)}`,
    h("div", { class: "actions" }, filter(`All ${count(all.length)}`), filter(`Rejected ${count(rejected.length)}`, "rejected"), earlier && button("Earlier", here({ step: earlier.number }))),
    h("ol", { class: "patches", tabindex: shown.length ? 0 : undefined, "aria-label": "Patches, newest first" },
      shown.map(({ call, number }) => patch(call, states, h("strong", {}, `Step ${count(number)}`)))));
}
