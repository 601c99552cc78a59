import { createHash, timingSafeEqual } from 'node:crypto';
import type { IssuedToken } from '../core/model/token.js';
import { Problem } from './problems.js';

/** The two tokens that a server starts with. */
export type Tokens = Record<'operator' | 'agent', string>;
export type Role = keyof Tokens | IssuedToken['role'];

export interface Caller {
  role: Role;
  /** Whom an issued token is for. */
  owner?: string;
}

/** For the routes of each role: whose tokens they take, and what to tell anyone else. */
export const ROLES: Record<Role, { admits: Role[]; cure: string }> = {
  operator: {
    admits: ['operator'],
    cure: 'set FLEETHEALTH_TOKEN to the "operator-token" in the server\'s data folder',
  },
  agent: { admits: ['agent'], cure: 'set FLEETHEALTH_JOIN_TOKEN to the "join-token" in the server\'s data folder' },
  job: {
    admits: ['job', 'operator'],
    cure: 'set FLEETHEALTH_TOKEN to one from "fleethealth token create --role job --owner NAME"',
  },
  source: {
    admits: ['source', 'operator'],
    cure: 'send one from "fleethealth token create --role source --owner NAME"',
  },
  viewer: {
    admits: ['viewer', 'operator'],
    cure: 'set FLEETHEALTH_TOKEN to the "operator-token" in the server\'s data folder, or to one from "fleethealth token create --role viewer --owner NAME"',
  },
};

const digest = (token: string) => createHash('sha256').update(token).digest();

/** Gives a function that says who sent the Authorization header, and throws unless they may use a route of the role. */
export function gatekeeper(
  tokens: Tokens,
  findIssued: (secret: string) => IssuedToken | undefined,
): (header: string | undefined, role: Role) => Caller {
  const fixed = (['operator', 'agent'] as const).map((role) => ({ role, known: digest(tokens[role]) }));
  return (header, role) => {
    const { admits, cure } = ROLES[role];
    const [, token] = /^Bearer +(\S+)$/i.exec(header ?? '') ?? [];
    if (token === undefined) throw new Problem(401, `no Bearer token was sent: ${cure}`);
    const matches: Caller[] = fixed.filter(({ known }) => timingSafeEqual(known, digest(token)));
    const caller = matches.find((each) => admits.includes(each.role)) ?? matches[0] ?? findIssued(token);
    if (!caller) throw new Problem(401, `the token is not known: ${cure}`);
    if (!admits.includes(caller.role)) throw new Problem(403, `this token is not for ${role}s: ${cure}`);
    return { role: caller.role, owner: caller.owner };
  };
}
