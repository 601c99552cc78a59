import { createHash, randomBytes } from 'node:crypto';
import { signature, type TokenAct } from '../../core/model/act.js';
import type { Facts, LedgerOf } from '../../core/model/ledger.js';
import type { Seconds } from '../../core/model/time.js';
import type { IssuedToken } from '../../core/model/token.js';

/** A secret is random and long, so a fast hash is enough. */
export const hashOf = (secret: string) => createHash('sha256').update(secret).digest('hex');

/** The start of the hash is the token's id. */
function identify(secret: string): { id: string; hash: string } {
  const hash = hashOf(secret);
  return { id: hash.slice(0, 12), hash };
}

export function makeSecret(): { secret: string; id: string; hash: string } {
  const secret = `fh_${randomBytes(24).toString('base64url')}`;
  return { secret, ...identify(secret) };
}

export function findToken(facts: Facts, secret: string): IssuedToken | undefined {
  const { id, hash } = identify(secret);
  const token = facts.token.get(id);
  return token?.hash === hash ? token : undefined;
}

export function actOnToken(ledger: LedgerOf<'token'>, act: TokenAct, now: Seconds): void {
  const { id, by, issue } = act;
  const token = issue ? { ...issue, createdAt: now, by } : ledger.facts.token.get(id);
  if (!token) return;
  ledger.facts.token.set(id, issue && token);
  const reason = `${token.role} token ${id} of ${token.owner} ${issue ? 'created' : 'revoked'} ${signature(act)}`;
  ledger.log({ at: now, type: 'act', act: 'token', by, reason });
}
