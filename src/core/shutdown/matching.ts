import type { Instance } from '../model/cloud.js';

export interface Match {
  instance: Instance;
  /** Other instances that answer to the same machine. */
  rivals: string[];
}

export interface Known {
  /** Every machine of the fleet, with the instance that its scheduler names, if that names one. */
  machines: ReadonlyMap<string, string | undefined>;
  /** By instance: the machine as which it has once joined. */
  joinedAs: ReadonlyMap<string, string>;
}

/**
 * Gives every instance a name: that of its machine, or else its id. The scheduler's word goes before a name. Of several
 * instances with one machine's name, the one that has joined or else the oldest gets it, and all are marked as rivals.
 */
export function matchInstances(instances: readonly Instance[], { machines, joinedAs }: Known): Map<string, Match> {
  const named = new Map([...machines].flatMap(([machine, id]) => (id === undefined ? [] : [[id, machine] as const])));
  const listed = new Set(instances.map(({ id }) => id));
  const isFree = (name: string) => machines.get(name) === undefined;
  const claims = new Map<string, Instance[]>();
  for (const instance of instances) {
    const { id, names } = instance;
    const before = joinedAs.get(id);
    const name =
      named.get(id) ??
      [...names, id].find((each) => machines.has(each) && isFree(each)) ??
      (before !== undefined && !listed.has(machines.get(before) ?? '') ? before : id);
    claims.set(name, [...(claims.get(name) ?? []), instance]);
  }

  const matches = new Map<string, Match>();
  for (const [name, all] of claims) {
    const hasJoined = ({ id }: Instance) => Number(joinedAs.get(id) === name);
    all.sort((a, b) => hasJoined(b) - hasJoined(a) || a.launchedAt - b.launchedAt || (a.id < b.id ? -1 : 1));
    all.forEach((instance, index) => {
      const rivals = all.filter((other) => other !== instance).map(({ id }) => id);
      matches.set(index === 0 ? name : instance.id, { instance, rivals });
    });
  }
  return matches;
}
