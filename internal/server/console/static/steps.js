// Turns a session's ledger rows into its steps.

// Returns the agent's calls, each with the other rows that it led to. `number` is
// the step in the proxy's log, which a retry or a rewind repeats. `try` tells
// those apart, and `position` counts every request.
export function stepsOf(calls) {
  const tries = new Map();
  const steps = calls.filter((call) => call.kind === "agent").map((call, i) => {
    const number = (call.layout?.exchanges ?? 0) + 1;
    tries.set(number, (tries.get(number) ?? 0) + 1);
    return { ...call, position: i + 1, number, try: tries.get(number), version: versionSent(call, calls), own: [] };
  });
  let passed = 0;
  for (const call of calls) {
    if (call.kind === "agent") passed++;
    else ownerOf(call, steps[Math.max(passed - 1, 0)], steps[passed - 2])?.own.push(call);
  }
  markTurns(steps);
  return steps;
}

// A background fold may begin just after the next request has.
function ownerOf(call, latest, previous) {
  const number = call.layout?.exchanges + 1;
  return latest?.number !== number && previous?.number === number ? previous : latest;
}

// The version of the Σ that the model was sent: "" for the initial one, undefined
// for none, and null where a row from before `state_version` does not show it.
function versionSent({ layout, state_version: version, change }, calls) {
  if (!layout?.notes_tokens) return undefined;
  if (version) return version;
  if (change) return (change.carrier === "runtime" ? change.to : undefined) ?? change.from ?? "";
  if (!layout.watermark) return "";
  const sources = calls.filter((call) => call.kind === "edit" || (call.kind !== "agent" && call.change?.to && call.layout?.watermark === layout.watermark));
  return sources.length === 1 && sources[0].kind !== "edit" ? sources[0].change.to : null;
}

// Sets `rewoundFrom` where the agent went back, and `newlyCut` where a fold first took effect.
function markTurns(steps) {
  const foldOf = new Map(steps.flatMap((step) => step.own.filter((call) => call.change?.to && call.kind !== "edit").map((call) => [call.change.to, step])));
  let last;
  for (const step of steps) {
    // A request for a title, say, has no history and another prompt.
    if (step.number === 1 && last?.number > 1 && step.layout?.procedure_tokens !== last.layout?.procedure_tokens) continue;
    const newlyCut = (step.layout?.cut ?? 0) - (last?.layout?.cut ?? 0);
    const foldStep = foldOf.get(step.version);
    if (last?.number > 1 && step.number <= last.number) step.rewoundFrom = last.number;
    else if (newlyCut > 0 && (step.mode === "auto" || foldStep?.own.some((call) => call.kind === "fold"))) Object.assign(step, { newlyCut, foldStep });
    // Only a step that was answered and stored moves the conversation on.
    if (step.checkpoint) last = step;
  }
}

// A step's part of an address.
export const choiceOf = (step) => ({ step: step.number, try: step.try > 1 ? step.try : undefined });

export const titleOf = (step) => `Step ${step.number}${step.try > 1 ? `, try ${step.try}` : ""}`;
