import { getRequestListener } from '@hono/node-server';
import { createServer } from 'node:http';
import { listen } from '../../adapters/network/listen.js';
import type { Log } from '../../ports/log.js';
import { isLoopback } from '../client.js';

export type Answer = (request: Request) => Response | Promise<Response>;

export interface Listener {
  url: string;
  /** For every request from now on. */
  answerWith(answer: Answer): void;
  close(): void;
}

/** Takes the port, and keeps it whether this server leads or stands by. */
export async function openListener(
  address: { host: string; port: number },
  first: Answer,
  log: Log,
): Promise<Listener> {
  let handle = getRequestListener(first);
  const http = createServer({ keepAliveTimeout: 60_000 }, (request, response) => void handle(request, response));
  const url = await listen(http, address);
  if (!isLoopback(url)) log.warn('tokens cross the network unencrypted: keep it private, or put a TLS proxy in front');
  return {
    url,
    answerWith: (answer) => (handle = getRequestListener(answer)),
    close: () => http.close().closeAllConnections(),
  };
}
