/** What a storm's decisions show, worked out from the transitions alone. Every machine has the same number of GPUs. */
export function checkStorm(decisions, { at, machines }, size) {
  const states = new Map();
  const decidedAt = new Map();
  const serves = (state) => ({ Healthy: 1, Held: 1, Derated: 0.5 })[state] ?? 0;
  const takesSlot = (state) => Number(['Draining', 'Remediating', 'Validating', 'Quarantined'].includes(state));
  let [serving, slots] = [size, 0];
  let [leastServing, mostSlots] = [size, 0];
  for (const { machine, from, to, at } of decisions.filter(({ type }) => type === 'transition')) {
    if (!decidedAt.has(machine)) decidedAt.set(machine, at);
    states.set(machine, to);
    serving += serves(to) - serves(from);
    slots += takesSlot(to) - takesSlot(from);
    [leastServing, mostSlots] = [Math.min(leastServing, serving), Math.max(mostSlots, slots)];
  }
  const tally = {};
  for (const state of states.values()) tally[state] = (tally[state] ?? 0) + 1;
  return {
    decidedWithin: Math.max(...machines.map((machine) => decidedAt.get(machine) ?? Infinity)) - at,
    bystanders: states.size - machines.filter((machine) => states.has(machine)).length,
    leastServing: leastServing / size,
    mostSlots,
    tally,
  };
}
