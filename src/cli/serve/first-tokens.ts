import type { ServerFolder } from '../../adapters/files/server-folder.js';
import type { Tokens } from '../../api/access.js';
import { InputError } from '../../core/model/errors.js';

export function firstTokens(folder: ServerFolder): Tokens {
  return {
    operator: given('FLEETHEALTH_TOKEN') ?? folder.token('operator-token'),
    agent: given('FLEETHEALTH_JOIN_TOKEN') ?? folder.token('join-token'),
  };
}

function given(variable: string): string | undefined {
  const token = process.env[variable]?.trim();
  if (token && /[^!-~]/.test(token)) {
    throw new InputError(`${variable} has a space or a character outside ASCII: leave it out`);
  }
  return token || undefined;
}
