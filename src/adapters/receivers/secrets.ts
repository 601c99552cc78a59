import { readFile } from 'node:fs/promises';
import { unescape } from 'node:querystring';
import { isToken, isWebAddress, type Secret } from '../../core/alerts/receivers.js';
import { Failure } from '../../core/model/errors.js';
import { encodingOf, unreadable } from '../files/text-file.js';

/** Read at every use, so that a secret can be rotated. Throws a `Failure` that does not hold the secret. */
async function reveal(secret: Secret, what: string, isValid: (text: string) => boolean): Promise<string> {
  if (typeof secret === 'string') return secret;
  const { file, env = '' } = secret;
  const text = (file === undefined ? process.env[env] : await textOf(file))?.trim();
  if (text === undefined) throw new Failure(`the variable ${env} is not set: set it for the server`);
  if (!isValid(text)) throw new Failure(`${file ?? `the variable ${env}`} must hold ${what}, and nothing else`);
  return text;
}

async function textOf(path: string): Promise<string> {
  try {
    const bytes = await readFile(path);
    return new TextDecoder(encodingOf(bytes)).decode(bytes);
  } catch (error) {
    throw unreadable(path, error);
  }
}

export async function credentialsOf({ address, token }: { address: Secret; token?: Secret }) {
  const url = new URL(await reveal(address, 'an address', (text) => isWebAddress(text) && !/\s/.test(text)));
  const login = url.username || url.password ? `${url.username}:${url.password}` : undefined;
  [url.username, url.password] = ['', ''];
  if (token !== undefined) return { url, authorization: `Bearer ${await reveal(token, 'a token', isToken)}` };
  return { url, authorization: login && `Basic ${Buffer.from(unescape(login)).toString('base64')}` };
}
