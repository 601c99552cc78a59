import { createHash } from 'node:crypto';
import type { SyncResponse } from '../../core/model/protocol.js';

/** Holds each agent's request until there is something new to tell it. */
export class Dispatcher {
  readonly #latest = new Map<string, SyncResponse>();
  readonly #held = new Map<string, Set<() => void>>();

  /** Takes an answer that rests on committed facts. */
  publish(machine: string, answer: Omit<SyncResponse, 'version'>): void {
    const version = createHash('sha256').update(JSON.stringify(answer)).digest('base64url').slice(0, 16);
    if (version === this.#latest.get(machine)?.version) return;
    this.#latest.set(machine, { version, ...answer });
    for (const release of this.#held.get(machine) ?? []) release();
  }

  /** Whether that is the version of the machine's latest answer. */
  isCurrent(machine: string, knownVersion: string | undefined): boolean {
    return knownVersion !== undefined && this.#latest.get(machine)?.version === knownVersion;
  }

  async answer(
    machine: string,
    knownVersion: string | undefined,
    hungUp: AbortSignal,
  ): Promise<SyncResponse | undefined> {
    const latest = this.#latest.get(machine);
    if (!latest || latest.version !== knownVersion || hungUp.aborted) return latest;

    const held = this.#held.get(machine) ?? new Set();
    this.#held.set(machine, held);
    await new Promise<void>((resolve) => {
      const release = () => {
        clearTimeout(timer);
        held.delete(release);
        hungUp.removeEventListener('abort', release);
        resolve();
      };
      const timer = setTimeout(release, latest.heartbeat * 1000);
      held.add(release);
      hungUp.addEventListener('abort', release);
    });
    return this.#latest.get(machine);
  }

  forget(machine: string): void {
    this.#latest.delete(machine);
    this.#held.delete(machine);
  }

  releaseAll(): void {
    for (const held of this.#held.values()) for (const release of held) release();
  }
}
