import type { HttpBindings } from '@hono/node-server';
import { LIMITS } from '../core/model/limits.js';
import { Problem } from './problems.js';

// These use Node's own request where there is one. Touching the body or the signal of the web `Request` builds its
// streams, which costs more than all the rest of a heartbeat.

export async function bodyText(request: Request, node: HttpBindings | undefined): Promise<string> {
  const tooLarge = () => new Problem(413, `the body is over ${LIMITS.requestBytes / 2 ** 20} MiB: send it in parts`);
  if (Number(node?.incoming.headers['content-length']) > LIMITS.requestBytes) throw tooLarge();
  const source = node ? node.incoming.iterator({ destroyOnReturn: false }) : (request.body ?? []);
  const chunks: Uint8Array[] = [];
  let bytes = 0;
  try {
    for await (const chunk of source as AsyncIterable<Uint8Array>) {
      if ((bytes += chunk.length) > LIMITS.requestBytes) break;
      chunks.push(chunk);
    }
  } catch {
    throw new Problem(400, 'the body was cut off: send it again');
  }
  if (bytes > LIMITS.requestBytes) throw tooLarge();
  return UTF_8.decode(Buffer.concat(chunks));
}

const UTF_8 = new TextDecoder();

/** Aborts if the client leaves before it has its answer. */
export function hangUpSignal(request: Request, node: HttpBindings | undefined): AbortSignal {
  if (!node) return request.signal;
  const { outgoing } = node;
  const hangUp = new AbortController();
  if (outgoing.destroyed) hangUp.abort();
  outgoing.once('close', () => {
    if (!outgoing.writableFinished) hangUp.abort();
  });
  return hangUp.signal;
}
