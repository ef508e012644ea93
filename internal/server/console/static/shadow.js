import { get } from "./api.js";
import { h } from "./dom.js";
import { count, dollars, percent, plural, range } from "./format.js";
import { card, note } from "./parts.js";

export async function shadow(period) {
  const data = await get("shadow", period);
  const found = data.agreement;
  const compared = found.points === 0 ? [] : [
    ["Compacted matches", percent(found.compacted)],
    ["The model matches itself", percent(found.full)],
    ["Difference", percent(found.difference)],
    ["95% interval", found.interval ? range(found.interval, percent) : `None: ${found.withheld}`],
  ];
  const rows = [
    ["Compared", `${plural(found.points, "point")} in ${plural(found.runs, "session")}`],
    ...compared,
    ...Object.entries(data.decisions.divergences ?? {}).map(([kind, points]) => [`Diverged: ${kind}`, count(points)]),
    ["Spent", data.unpriced ? plural(data.calls, "call") : `${plural(data.calls, "call")}, ${dollars(data.usd)}`],
  ];
  return card("Shadow mode",
    h("dl", { class: "facts" }, rows.map(([label, value]) => h("div", {}, h("dt", {}, label), h("dd", {}, value)))),
    note("Matching actions are not task success. This spend is in no other figure."));
}
