import { cpSync } from 'node:fs';
import { join } from 'node:path';
import { expect } from 'vitest';
import { startFleet } from './fleet.js';
import { eventually, start } from './processes.js';

/** A fleet with two servers on the database at `store`, over TLS. Its requests go where `findLeader` last found one. */
export async function startPair(store, config, onFinished, env = {}) {
  const fleet = await startFleet({ ...config, store }, { onFinished, env, flags: ['--tls'] });
  await eventually(() => expect(fleet.server.stderr).toContain('leading'));
  const dataDir = join(fleet.folder, 'standby');
  for (const file of ['operator-token', 'join-token', 'tls-key.pem']) {
    cpSync(join(fleet.dataDir, file), join(dataDir, file));
  }
  const args = ['serve', '--config', fleet.configFile, '--data-dir', dataDir, '--listen', '127.0.0.1:0', '--tls'];
  const standby = start(args, { onFinished, env });
  await eventually(() => expect(standby.stderr).toContain('standing by: another server holds the lead'));

  const first = Object.assign(fleet.server, { url: fleet.url });
  const second = Object.assign(standby, { url: /listening on (\S+),/.exec(standby.stderr)[1] });
  const requestAt = ({ url }, path, init = {}) => {
    const leader = fleet.url;
    fleet.url = url;
    const response = fleet.request(path, { signal: AbortSignal.timeout(3000), ...init });
    fleet.url = leader;
    return response;
  };
  const statusAt = (server, path, init = {}) =>
    requestAt(server, path, init).then(
      async (response) => (await response.text(), response.status),
      () => undefined,
    );
  const both = `${first.url},${second.url}`;
  return {
    fleet,
    first,
    second,
    both,
    env: { ...fleet.clientEnv(), FLEETHEALTH_SERVER: both },
    /** Nothing if it does not answer. */
    statusAt,
    findLeader: (among = [first, second]) =>
      eventually(async () => {
        const statuses = await Promise.all(among.map((server) => statusAt(server, '/readyz')));
        expect(statuses).toContain(200);
        fleet.url = among[statuses.indexOf(200)].url;
      }),
  };
}
