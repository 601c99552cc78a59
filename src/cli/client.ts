import type { Command } from 'commander';
import { request as send, type Dispatcher } from 'undici';
import { ServerFolder } from '../adapters/files/server-folder.js';
import { serverDispatcher } from '../adapters/network/dispatcher.js';
import { isLoopback, trustFor } from '../adapters/network/trust.js';
import { codeOf, Failure, InputError, messageOf } from '../core/model/errors.js';
import { LIMITS } from '../core/model/limits.js';
import type { Listing } from '../core/model/views.js';
import { withoutEndSlashes } from '../core/model/words.js';
import { defaultDataDir } from './arguments.js';

export const USUAL_ADDRESS = '127.0.0.1:7410';
const TIMEOUT_MS = 30_000;

export interface ClientOptions {
  server?: string;
  dataDir?: string;
  json?: boolean;
}

export function withClientOptions(command: Command): Command {
  return command
    .option('--server <url>', `the server (default: FLEETHEALTH_SERVER, or the one on this machine)`)
    .option('--data-dir <folder>', "the data folder of a server on this machine, for its address and operator's token")
    .option('--json', 'print JSON, one object a line');
}

/** Calls the server's API, and turns each way in which that fails into a message for a person. */
export class Client {
  readonly #url: string;
  readonly #token: string | undefined;
  readonly #dispatcher: Dispatcher;

  constructor(
    { server = process.env.FLEETHEALTH_SERVER || undefined, dataDir }: ClientOptions,
    token = process.env.FLEETHEALTH_TOKEN,
  ) {
    const folder = new ServerFolder(dataDir ?? defaultDataDir('server'));
    const url = server ?? folder.read('url') ?? `http://${USUAL_ADDRESS}`;
    if (!/^https?:\/\//.test(url) || !URL.canParse(url)) {
      throw new InputError(`"${url}" is not the URL of a server: write it like http://${USUAL_ADDRESS}`);
    }
    this.#url = withoutEndSlashes(url);
    // The token of this machine's server is not sent to another.
    const isLocal = server === undefined || dataDir !== undefined || isLoopback(new URL(url).hostname);
    this.#token = token?.trim() || (isLocal ? folder.read('operator-token') : undefined);
    const trust = trustFor(new URL(url));
    const ownPin = isLocal && url.startsWith('https:') && !trust.ca ? folder.read('pin') : undefined;
    this.#dispatcher = serverDispatcher({ pins: ownPin === undefined ? undefined : [ownPin], ...trust });
  }

  get<Answer>(path: string, query: Record<string, string | number | undefined> = {}): Promise<Answer> {
    const given = Object.entries(query).flatMap(([key, value]): [string, string][] =>
      value === undefined ? [] : [[key, String(value)]],
    );
    return this.#call(`${path}?${new URLSearchParams(given).toString()}`, {});
  }

  post<Answer>(path: string, body: object): Promise<Answer> {
    return this.#call(path, { method: 'POST', body: JSON.stringify(body) });
  }

  /** Every page of a list. */
  async *pages<Item>(path: string, query: Record<string, string | undefined> = {}): AsyncGenerator<Item[]> {
    for (let after: string | null | undefined; after !== null;) {
      const page: Listing<Item> = await this.get(path, { ...query, after, limit: LIMITS.pageSize });
      yield page.items;
      after = page.next;
    }
  }

  async #call<Answer>(path: string, request: { method?: 'POST'; body?: string }): Promise<Answer> {
    const headers = {
      'content-type': 'application/json',
      ...(this.#token && { authorization: `Bearer ${this.#token}` }),
    };
    const response = await send(this.#url + path, {
      ...request,
      headers,
      dispatcher: this.#dispatcher,
      signal: AbortSignal.timeout(TIMEOUT_MS),
    }).catch((error: unknown) => {
      if (error instanceof Failure) throw new Failure(`cannot use the server at ${this.#url}: ${error.message}`);
      const cause = error instanceof Error ? (error.cause ?? error) : error;
      const cure = 'is "fleethealth serve" running there? --server or FLEETHEALTH_SERVER names another';
      throw new Failure(`cannot reach the server at ${this.#url} (${codeOf(cause) ?? messageOf(cause)}): ${cure}`);
    });
    const answer = (await response.body.json().catch(() => undefined)) as (Answer & { detail?: string }) | undefined;
    if (response.statusCode < 300 && answer) return answer;
    const detail =
      answer?.detail ?? `${this.#url} answered ${response.statusCode}, and not as a fleethealth server does`;
    throw [400, 404, 422].includes(response.statusCode) ? new InputError(detail) : new Failure(detail);
  }
}
