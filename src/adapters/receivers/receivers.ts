import { spawn } from 'node:child_process';
import type { Dispatcher } from 'undici';
import type { Receiver } from '../../core/alerts/receivers.js';
import { codeOf, Failure } from '../../core/model/errors.js';
import { formatDuration, MINUTE, type Seconds } from '../../core/model/time.js';
import type { Receivers, Undelivered } from '../../ports/receivers.js';
import { environmentWith, signalGroup, whyNotRunnable } from '../agent-commands/programs.js';
import { credentialsOf } from './secrets.js';

const LOOPBACK = /^(localhost|127\.[\d.]+|\[::1\])$/;

/** Reaches receivers over HTTP, and runs those that are commands. */
export class LiveReceivers implements Receivers {
  #proxied: Dispatcher | undefined;

  constructor(private readonly timeouts: { request: Seconds; command: Seconds } = { request: 15, command: MINUTE }) {}

  async check(receiver: Receiver): Promise<Undelivered | undefined> {
    if (receiver.type !== 'command') return credentialsOf(receiver).then(() => undefined, undelivered);
    // A whole command line that was written as one item may hold a secret.
    if (whyNotRunnable(receiver.command[0] ?? '') === undefined) return undefined;
    return { failure: 'the first item of its command is no executable program' };
  }

  async send(receiver: Receiver, body: unknown, stop: AbortSignal): Promise<Undelivered | undefined> {
    const timeout = this.timeouts[receiver.type === 'command' ? 'command' : 'request'];
    const deadline = new AbortController();
    const end = () => deadline.abort();
    const timer = setTimeout(end, timeout * 1000);
    stop.addEventListener('abort', end);
    try {
      const json = JSON.stringify(body);
      return receiver.type === 'command'
        ? ((await this.check(receiver)) ?? (await run(receiver.command, json, deadline.signal)))
        : await this.#post(receiver, json, deadline.signal);
    } catch (error) {
      return deadline.signal.aborted ? { failure: `no answer within ${formatDuration(timeout)}` } : undelivered(error);
    } finally {
      clearTimeout(timer);
      stop.removeEventListener('abort', end);
    }
  }

  /** It follows no redirect, which could take the token elsewhere. */
  async #post(receiver: Exclude<Receiver, { type: 'command' }>, body: string, signal: AbortSignal) {
    const { url, authorization } = await credentialsOf(receiver);
    if (receiver.type === 'alertmanager') {
      url.pathname = url.pathname.replace(/(\/api\/v2\/alerts)?\/?$/, '/api/v2/alerts');
    }
    const { request, EnvHttpProxyAgent } = await import('undici');
    const dispatcher = LOOPBACK.test(url.hostname) ? undefined : (this.#proxied ??= new EnvHttpProxyAgent());
    const headers = { 'content-type': 'application/json', 'user-agent': 'fleethealth', authorization };
    const answer = await request(url, { method: 'POST', headers, body, signal, dispatcher });
    await answer.body.dump().catch(() => undefined);
    if (answer.statusCode < 300) return undefined;
    return { failure: `it answered ${answer.statusCode}`, retryAfter: answer.headers['retry-after']?.toString() };
  }
}

/** A library's message may hold the address, so only its code is passed on. */
function undelivered(error: unknown): Undelivered {
  if (error instanceof Failure) return { failure: error.message };
  return { failure: `it could not be reached (${codeOf(error) ?? 'no cause is known'})` };
}

function run([program = '', ...args]: string[], input: string, deadline: AbortSignal) {
  return new Promise<Undelivered | undefined>((resolve, reject) => {
    const child = spawn(program, args, {
      env: environmentWith({}),
      detached: true,
      stdio: ['pipe', 'ignore', 'ignore'],
    });
    child.on('error', reject).on('exit', (code, signal) => {
      resolve(code === 0 ? undefined : { failure: `its command ended with ${signal ?? `exit code ${code}`}` });
    });
    const leader = child.pid;
    if (leader === undefined) return;
    deadline.addEventListener('abort', () => {
      signalGroup(leader, 'SIGKILL');
      reject(new Error('out of time'));
    });
    child.stdin.on('error', () => undefined).end(`${input}\n`);
  });
}
