// Shows patches as diffs. The ledger holds each patch and not each Σ, so the
// values that a patch replaced come from replaying the ones before it.
import { h } from "./dom.js";
import { badge, code, note } from "./parts.js";

const isObject = (value) => typeof value === "object" && value !== null && !Array.isArray(value) && !JSON.isRawJSON?.(value);
const member = (object, key) => (isObject(object) && Object.hasOwn(object, key) ? object[key] : undefined);

// RFC 7386. The result has no prototype, since a key may be "__proto__".
function merge(target, patch) {
  if (!isObject(patch)) return patch;
  const result = Object.assign(Object.create(null), isObject(target) ? target : {});
  for (const [key, value] of Object.entries(patch)) {
    if (value === null) delete result[key];
    else result[key] = merge(result[key], value);
  }
  return result;
}

// Returns Σ by version. Versions form a tree, because conversations fork, and a
// row may be dated before that of the fold which it builds on.
export function replay(calls) {
  const applied = calls.map((call) => call.change).filter((change) => change?.outcome === "applied");
  const children = Map.groupBy(applied, (change) => change.from);
  const states = new Map();
  const queue = applied.filter((change) => change.base);
  for (const change of queue) {
    if (states.has(change.to)) continue;
    states.set(change.to, merge(change.base ?? states.get(change.from), change.patch ?? {}));
    queue.push(...(children.get(change.to) ?? []));
  }
  return states;
}

function lines(before, patch, prefix = "") {
  return Object.entries(patch).flatMap(([key, value]) => {
    const old = member(before, key);
    const path = prefix + key;
    if (isObject(value) && Object.keys(value).length > 0 && (old === undefined || isObject(old))) return lines(old, value, `${path}.`);
    const line = (tag, sign, shown) => h(tag, {}, `${sign} `, h("b", {}, path), shown !== undefined && `: ${JSON.stringify(shown)}`);
    if (Array.isArray(old) && Array.isArray(value) && value.length > old.length && JSON.stringify(value.slice(0, old.length)) === JSON.stringify(old)) {
      return value.slice(old.length).map((item, i) => h("ins", {}, "+ ", h("b", {}, `${path}[${old.length + i}]`), `: ${JSON.stringify(item)}`));
    }
    return [(old !== undefined || value === null) && line("del", "−", old), value !== null && line("ins", "+", value)];
  });
}

function body(change, states) {
  if (change.outcome === "missing") return note("The model wrote no patch, so the history stayed in the prompt.");
  if (change.outcome === "rejected") {
    return [
      h("ul", { class: "violations" }, (change.violations ?? []).map((violation) => h("li", {}, violation))),
      change.rejected && code("Rejected patch", change.rejected),
    ];
  }
  const changed = lines(change.base ?? states.get(change.from), change.patch ?? {});
  return changed.length ? h("div", { class: "diff" }, changed) : note("Nothing new.");
}

export function patch({ change }, states, title) {
  const kind = { applied: "good", rejected: "bad", missing: "warn" }[change.outcome];
  return h("li", { class: "patch" },
    h("p", {}, title, badge(change.fault ? `${change.outcome}: ${change.fault}` : change.outcome, kind), change.carrier && badge(`by ${change.carrier}`)),
    body(change, states));
}
