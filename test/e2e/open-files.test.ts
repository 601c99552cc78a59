import { expect, test } from 'vitest';
import { startFleet } from '../support/fleet.js';

test('a server that may open too few files for its fleet says so', async () => {
  const under = ['sh', '-c', 'ulimit -n 1024 && exec "$@"', '-'];
  const fleet = await startFleet({ mode: 'observe', fleet: [{ name: 'a[1-1000]' }] }, { under });
  const warning = 'the server may open 1024 files, and needs 1356 for 1000 machines';
  expect((await fleet.status()).warnings).toEqual([expect.stringContaining(warning)]);
  expect(fleet.server.stderr).toContain(warning);
});
