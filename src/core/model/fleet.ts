import type { FleetEntry } from './config.js';

export const DEFAULT_POOL = 'default';

export const DOMAIN_KINDS = ['link', 'rack', 'power'] as const;
export type DomainKind = (typeof DOMAIN_KINDS)[number];

export type Traits = Omit<FleetEntry, 'name'>;

export interface Machine extends Traits {
  name: string;
  pool: string;
  /** Its place in fleet order: the config's machines first, then the others as they joined. */
  order: number;
  /** It is in the config, and did not just join. */
  listed: boolean;
  domains: Domain[];
}

/** A part that machines share, and that can fail for all of them at once. */
export interface Domain {
  key: string;
  kind: DomainKind;
  name: string;
  members: string[];
}

export class Fleet {
  readonly machines = new Map<string, Machine>();
  readonly domains = new Map<string, Domain>();
  readonly #listed = new Map<string, FleetEntry>();
  #joined = 0;

  constructor(entries: readonly FleetEntry[]) {
    for (const entry of entries) for (const name of entry.name) this.#listed.set(name, entry);
    for (const name of this.#listed.keys()) this.describe(name, {});
  }

  /** The machine of that name, which is added if it is new. */
  join(name: string): Machine {
    return this.machines.get(name) ?? this.describe(name, {});
  }

  /** Adds or changes a machine as its scheduler describes it. What the config says of it wins. */
  describe(name: string, traits: Traits): Machine {
    const before = this.machines.get(name);
    if (before) this.#leaveDomains(before);
    const all = { ...traits, ...this.#listed.get(name) };
    const domains = DOMAIN_KINDS.flatMap((kind) => (all[kind] === undefined ? [] : this.#domain(kind, all[kind])));
    for (const domain of domains) domain.members.push(name);
    const order = before?.order ?? this.#joined++;
    const machine = { ...all, name, pool: all.pool ?? DEFAULT_POOL, domains, order, listed: this.#listed.has(name) };
    this.machines.set(name, machine);
    return machine;
  }

  remove(name: string): void {
    const machine = this.machines.get(name);
    if (machine) this.#leaveDomains(machine);
    this.machines.delete(name);
  }

  #leaveDomains({ name, domains }: Machine): void {
    for (const { members } of domains) members.splice(members.indexOf(name), 1);
  }

  #domain(kind: DomainKind, name: string): Domain {
    const key = `${kind}/${name}`;
    const domain = this.domains.get(key) ?? { key, kind, name, members: [] };
    this.domains.set(key, domain);
    return domain;
  }
}
