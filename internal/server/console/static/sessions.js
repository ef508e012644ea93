import { get, pageLink } from "./api.js";
import { h } from "./dom.js";
import { ago, clock, compact, count } from "./format.js";
import { badge, button, card, heading, name, note, outcomeBadge, saved, table } from "./parts.js";

// `pick` is the first of two sessions to compare.
export async function sessions({ q, cursor, pick }) {
  const page = await get("sessions", { q, cursor });
  const here = (changes) => pageLink("sessions", { q, cursor, pick, ...changes });
  const search = h("input", { type: "search", name: "q", value: q ?? "", placeholder: "Session, trace, model, route or skill", "aria-label": "Search sessions" });
  const empty = q ? "No session, trace, model, route or skill begins with that." : "No session yet. The overview shows how to connect an agent.";
  return [
    heading("Sessions", q ? "Those that match the search." : "The most recently active come first.", search),
    h("div", {}, pick && h("p", { class: "callout" }, "Choose a session to compare with ", h("strong", {}, name(pick)), ". ", h("a", { href: here({ pick: undefined }) }, "Cancel"))),
    card(undefined, page.sessions?.length ? list(page.sessions, pick, here) : note(empty)),
    (cursor || page.next) && h("div", { class: "actions" },
      button("First page", cursor && here({ cursor: undefined })),
      button("Next page", page.next && here({ cursor: page.next }))),
  ];
}

function list(rows, pick, here) {
  const compareLink = ({ id }) => id !== pick &&
    h("a", { href: pick ? pageLink("compare", { a: pick, b: id }) : here({ pick: id }), "aria-label": `Compare ${id}` }, "Compare");
  return table("Sessions", [...sessionColumns(placeInFamily), { title: "", cell: compareLink, kind: "number" }], rows);
}

export const sessionLink = (id) => h("a", { href: pageLink("session", { id }) }, name(id));

// `depth` is set where the parent stands above in the same list.
function placeInFamily({ id, parent, depth }) {
  if (depth) return h("div", { class: depth > 1 ? "subagent deeper" : "subagent" }, sessionLink(id), " ", badge("subagent"));
  return [sessionLink(id), parent && note("Subagent of ", sessionLink(parent))];
}

export function sessionColumns(nameCell) {
  return [
    { title: "Session", cell: nameCell, kind: "name" },
    { title: "Model", cell: (s) => name(s.model), kind: "name wide" },
    { title: "Mode", cell: (s) => [s.mode && badge(s.mode), s.arm && badge(`arm ${s.arm}`), outcomeBadge(s)], kind: "wide" },
    { title: "Steps", cell: (s) => count(s.totals.steps), kind: "number" },
    { title: "Tokens", cell: (s) => compact(s.savings.sent_tokens), kind: "number wide" },
    { title: "Bill saved", cell: saved, kind: "number" },
    { title: "Active", cell: (s) => h("time", { datetime: s.last, title: clock(s.last) }, ago(s.last)), kind: "number wide" },
  ];
}
