import type { Seconds } from './time.js';

/** The roles of the tokens that operators issue. */
export const ISSUED_ROLES = ['operator', 'viewer', 'source', 'job'] as const;

/** The secret itself is kept nowhere. */
export interface IssuedToken {
  role: (typeof ISSUED_ROLES)[number];
  owner: string;
  /** SHA-256, in hex. */
  hash: string;
  createdAt: Seconds;
  by: string;
}
