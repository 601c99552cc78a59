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

/** The token that a machine's agent holds. */
export interface Enrolment {
  /** SHA-256, in hex. */
  hash: string;
  at: Seconds;
  revoked?: boolean;
}

/** An agent's token names its machine, so that the server knows which hash to compare. */
export const agentToken = (machine: string, secret: string) => `fha_${secret}.${machine}`;

export const machineOfToken = (token: string) => /^fha_[\w-]+\.(.+)$/.exec(token)?.[1];
