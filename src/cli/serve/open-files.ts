import { setTimeout as sleep } from 'node:timers/promises';
import { readValue } from '../../adapters/linux/kernel-files.js';
import { counted } from '../../core/model/words.js';
import type { Log } from '../../ports/log.js';
import type { Server } from '../../services/server/server.js';

const LOOK_EVERY_MS = 5000;
/** For the store, other clients, and connections that are being replaced. */
const SPARE = { share: 0.1, files: 100 };

/**
 * At its limit a server drops new connections without a word, and their agents would look silent. Node has already
 * raised the soft limit to the hard one, so only a person can do more.
 */
export async function watchOpenFiles(server: Server, log: Log, signal: AbortSignal): Promise<void> {
  while (!signal.aborted) {
    const limit = Number(/^Max open files +(\d+)/m.exec(readValue('/proc/self/limits') ?? '')?.[1] ?? Infinity);
    const machines = server.isReady ? server.plane.context.fleet.machines.size : 0;
    const needed = machines + Math.ceil(machines * SPARE.share) + SPARE.files;
    const warning =
      needed > limit
        ? `the server may open ${limit} files, and needs ${needed} for ${counted(machines, 'machine')}: raise "ulimit -Hn", or LimitNOFILE in its unit`
        : undefined;
    if (warning && !server.hostWarning) log.warn(warning);
    server.hostWarning = warning;
    await sleep(LOOK_EVERY_MS, undefined, { signal });
  }
}
