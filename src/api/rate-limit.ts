import { LIMITS } from '../core/model/limits.js';
import type { Seconds } from '../core/model/time.js';
import type { Caller } from './access.js';
import { Problem } from './problems.js';

/** An allowance for each token, so that one runaway client costs the others nothing. */
export class RateLimit {
  /** When each allowance will be whole again. One that is whole needs no entry. */
  readonly #wholeAt = new Map<string, Seconds>();
  #sweepAt: Seconds = 0;

  /** Throws a 429 when the caller has used up its allowance. */
  take({ role, key }: Pick<Caller, 'role' | 'key'>, now: Seconds): void {
    if (now >= this.#sweepAt) {
      for (const [each, at] of this.#wholeAt) if (at <= now) this.#wholeAt.delete(each);
      this.#sweepAt = now + LIMITS.burstSeconds;
    }
    const rate = LIMITS.requestsPerSecond[role];
    const wholeAt = Math.max(now, this.#wholeAt.get(key) ?? now) + 1 / rate;
    if (wholeAt - now > LIMITS.burstSeconds) {
      throw new Problem(
        429,
        `this token is over its limit of ${rate} requests a second: send fewer, with more in each`,
      );
    }
    this.#wholeAt.set(key, wholeAt);
  }
}
