import { execFileSync } from 'node:child_process';
import { cpSync, readdirSync, rmSync, statfsSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, onTestFinished, test } from 'vitest';
import { connectSqlite } from '../../src/adapters/sql/sqlite.js';
import { sql } from 'kysely';
import { ONE_RESET, startFleet, xidLine } from '../support/fleet.js';
import { eventually, scratch } from '../support/processes.js';

test('a full disk refuses writes, corrupts nothing, and the server goes on when there is room', async () => {
  const fleet = await startFleet({}, { agents: ['a1'] });
  const { dataDir, machines } = fleet;
  await fleet.killServer('SIGTERM');
  const kept = scratch();
  cpSync(dataDir, kept, { recursive: true });
  execFileSync('mount', ['-t', 'tmpfs', '-o', 'size=3m', 'tmpfs', dataDir]);
  onTestFinished(() => void execFileSync('umount', ['--lazy', dataDir]));
  cpSync(kept, dataDir, { recursive: true });
  writeFileSync(join(dataDir, 'ballast'), Buffer.alloc(2 * 2 ** 20));
  await fleet.startServer();

  const acknowledged = [];
  let refusal;
  while (!refusal) {
    const id = `signal-${acknowledged.length}`;
    const body = JSON.stringify([{ machine: 'a1', class: 'notice', id, text: 'x'.repeat(2000) }]);
    const response = await fleet.request('/v1/signals', { method: 'POST', body });
    if (response.ok) acknowledged.push(id);
    else refusal = await response.json();
  }
  expect(refusal).toMatchObject({ status: 503, detail: expect.stringContaining('disk is full') });
  expect(statfsSync(dataDir).bavail).toBe(0);
  expect(acknowledged.length).toBeGreaterThan(5);

  machines.a1.log(xidLine(48));
  await eventually(() => expect(machines.a1.agent.stderr).toContain('disk is full'));
  const before = readdirSync(dataDir);
  expect((await fleet.cli('backup', join(dataDir, 'backup'), '--data-dir', dataDir)).code).toBe(1);
  expect(readdirSync(dataDir)).toEqual(before);
  expect((await fleet.cli('backup', join(kept, 'backup'), '--data-dir', dataDir)).code).toBe(0);
  expect(machines.a1.calls()).toEqual([]);

  rmSync(join(dataDir, 'ballast'));
  await machines.a1.called(ONE_RESET.calls);
  await fleet.restartServer();
  const signals = await fleet.signals();
  expect(signals.slice(0, -1).map(({ id }) => id)).toEqual(acknowledged);
  expect(signals.at(-1).xid).toBe(48);
  const { db } = connectSqlite(join(dataDir, 'fleethealth.db'));
  onTestFinished(() => db.destroy());
  expect((await sql`pragma integrity_check`.execute(db)).rows).toEqual([{ integrity_check: 'ok' }]);
});
