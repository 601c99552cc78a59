import type { Seconds } from '../../core/model/time.js';

/** When each machine was last heard. It is kept in memory only, and tells the rules nothing but "lost". */
export class Presence {
  // A machine is put back at the end when it is heard, so the longest silent are always first.
  readonly #lastHeard = new Map<string, Seconds>();

  heard(machine: string, now: Seconds): void {
    this.#lastHeard.delete(machine);
    this.#lastHeard.set(machine, now);
  }

  lastHeard(machine: string): Seconds {
    return this.#lastHeard.get(machine) ?? -Infinity;
  }

  /** Silence counts only while the server listens. */
  restart(machines: Iterable<string>, now: Seconds): void {
    for (const machine of [...this.#lastHeard.keys(), ...machines]) this.heard(machine, now);
  }

  /** Those not heard since `before`. Each is given once, until it is heard again. */
  takeLost(before: Seconds): string[] {
    const lost: string[] = [];
    for (const [machine, at] of this.#lastHeard) {
      if (at > before) break;
      lost.push(machine);
      this.#lastHeard.delete(machine);
    }
    return lost;
  }
}
