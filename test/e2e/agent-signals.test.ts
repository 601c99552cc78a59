import { spawn } from 'node:child_process';
import { mkdirSync, renameSync } from 'node:fs';
import { expect, onTestFinished, test } from 'vitest';
import { agentRig, xidLine } from '../support/agent-rig.js';
import { eventually, run } from '../support/processes.js';

test('a live line happened now, and what was there at the first start is marked so', async () => {
  const rig = await agentRig();
  rig.log(`[Tue Feb 14 18:48:25 2023] NVRM: Xid (PCI:0000:01:00): 79, GPU has fallen off the bus.\n${xidLine(63)}`);
  await rig.start({ env: { FLEETHEALTH_JOIN_TOKEN: 'secret' } });
  const before = Date.now() / 1000;
  rig.log('[Tue Feb 14 18:48:25 2023] NVRM: Xid (PCI:0000:3b:00): 48, a double bit error\n');

  await rig.received([
    { xid: 79, beforeJoin: true, bootId: 'earlier' },
    { xid: 63, beforeJoin: true, bootId: 'boot-1' },
    { xid: 48, class: 'uncorrectable-ecc', pci: '0000:3b:00', bootId: 'boot-1' },
  ]);
  expect(rig.server.signals[2].beforeJoin).toBeUndefined();
  expect(rig.server.signals[2].at).toBeGreaterThan(before - 1);
  expect(rig.server.requests[0]).toMatchObject({
    machine: 'gpu-1',
    authorization: expect.stringMatching(/^Bearer fha_/),
  });
});

test('old evidence is not replayed, and none is missed, across kill -9, a rotation and an outage', async () => {
  const rig = await agentRig();
  const first = await rig.start();
  rig.log(xidLine(13));
  await rig.received([{ xid: 13 }]);
  rig.server.refuse = () => 503;
  rig.log(xidLine(31));
  await eventually(() => expect(first.stderr).toContain('page-fault'));
  const killedAt = Date.now() / 1000;
  await first.stop('SIGKILL');

  rig.log(xidLine(43));
  renameSync(rig.path('kern.log'), rig.path('kern.log.1'));
  rig.log(xidLine(48));
  rig.server.refuse = () => undefined;
  await rig.start();
  await rig.received([{ xid: 13 }, { xid: 31 }, { xid: 43 }, { xid: 48 }]);
  expect(rig.server.signals[1].at).toBeLessThan(killedAt + 0.1);
  expect(rig.server.signals.filter(({ beforeJoin }) => beforeJoin)).toEqual([]);
});

test('a flood is a few signals that count every line once, even through kill -9', async () => {
  const rig = await agentRig();
  const first = await rig.start();
  rig.log(xidLine(95).repeat(100_000));
  await eventually(() => expect(rig.server.signals).not.toEqual([]));
  await first.stop('SIGKILL');
  await rig.start();
  const total = () => rig.server.signals.reduce((sum, { count = 1 }) => sum + count, 0);
  await eventually(() => expect(total()).toBe(100_000));
  expect(rig.server.signals.length).toBeLessThan(40);
});

test('a signal that the server refuses is given up, and no other', async () => {
  const rig = await agentRig();
  rig.server.refuse = ({ signals }) => (signals.some(({ xid }) => xid === 31) ? 400 : undefined);
  const agent = await rig.start();
  rig.log([13, 31, 43, 48].map((code) => xidLine(code)).join(''));
  await rig.received([{ xid: 13 }, { xid: 43 }, { xid: 48 }]);
  expect(agent.stderr).toContain('giving up a signal');
});

test('a wrong token is named, and nothing is lost meanwhile', async () => {
  const rig = await agentRig();
  rig.server.refuse = () => 401;
  const agent = await rig.start();
  rig.log(xidLine(48));
  await eventually(() => expect(rig.server.requests.at(-1).signals).toHaveLength(1));
  await eventually(() => expect(agent.stderr).toMatch(/401.*enrolment refused/));
  rig.server.refuse = () => undefined;
  await rig.received([{ xid: 48 }]);
});

test('news does not wait for a held request, and a job comes from the environment of the pid', async () => {
  const rig = await agentRig();
  rig.server.heartbeat = 600;
  rig.server.xids = { 13: 'gpu-fault' };
  const env = { ...process.env, SLURM_JOB_USER: 'ada', SLURM_JOB_NAME: 'pretrain', SLURM_JOB_NUM_NODES: '4' };
  const job = spawn('sleep', ['600'], { env });
  onTestFinished(() => void job.kill());
  rig.log(xidLine(43, { pid: job.pid }));
  await rig.start();
  await eventually(() => expect(rig.server.requests.at(-1).knownVersion).toBeDefined());
  rig.log(xidLine(13, { pid: job.pid }));
  await rig.received([{ xid: 43 }, { class: 'gpu-fault', job: 'ada/pretrain', jobMachines: 4 }]);
  expect(rig.server.signals[0].job).toBeUndefined();
});

test('a new boot is a crash only if no clean stop came before it', async () => {
  const rig = await agentRig();
  expect(await (await rig.start()).stop()).toBe(0);
  expect(rig.server.report.stopping).toBe(true);
  rig.write('boot', 'boot-2');
  await (await rig.start()).stop('SIGKILL');
  expect(rig.server.signals).toEqual([]);
  rig.write('boot', 'boot-3');
  await rig.start();
  await rig.received([{ class: 'crashed', bootId: 'boot-3' }]);
});

test('a log that becomes unreadable is reported, while heartbeats go on', async () => {
  const rig = await agentRig();
  await rig.start();
  renameSync(rig.path('kern.log'), rig.path('old'));
  mkdirSync(rig.path('kern.log'));
  await rig.reported({ problem: expect.stringContaining('it is a folder') });
  renameSync(rig.path('kern.log'), rig.path('folder'));
  rig.log(xidLine(48));
  await rig.received([{ xid: 48 }]);
  await eventually(() => expect(rig.server.report.problem).toBeUndefined());
});

test('a mark needs no server, survives a restart, shows only when it may, and goes with the verdict', async () => {
  const rig = await agentRig();
  expect(await rig.check()).toMatchObject({ code: 2, stdout: expect.stringContaining('no agent has run') });
  const first = await rig.start();
  await rig.heartbeats(1);
  expect(await rig.check()).toMatchObject({ code: 0, stdout: 'ok: no GPU is marked\n' });

  rig.server.refuse = () => 503;
  rig.log(xidLine(48));
  await eventually(() => expect(first.stderr).toContain('uncorrectable-ecc'));
  await first.stop('SIGKILL');
  expect(await rig.check()).toMatchObject({ code: 1, stdout: expect.stringContaining('0000:3b:00 (Xid 48)') });

  rig.server.order({ mode: 'observe', verdict: 'Xid 48' });
  rig.server.refuse = () => undefined;
  const second = await rig.start();
  await rig.heartbeats(1);
  expect(await rig.check()).toMatchObject({ code: 0, stdout: expect.stringContaining('the mode is observe') });
  rig.server.order({});
  await rig.heartbeats(2);
  expect(JSON.parse((await rig.check('--json')).stdout)).toMatchObject({ status: 'ok', marks: [] });
  await second.stop();
  expect(await rig.check()).toMatchObject({ code: 2, stdout: 'unknown: the agent is not running\n' });
});

test('bad usage names the cure', async () => {
  const rig = await agentRig();
  const refusal = async (...more) => {
    const { code, stderr } = await run([...rig.args, ...more]);
    expect(code).toBe(2);
    return stderr;
  };
  expect(await refusal('--server', 'control-1:7410')).toMatch(/like https?:/);
  expect(await refusal('--log', rig.path(''))).toContain('it is a folder');
  rig.write('bad.yaml', 'actions:\n  rebot: [true]\n  drain: my-drain --now\n');
  expect(await refusal('--config', rig.path('bad.yaml'))).toMatch(/:3: actions.drain is not a list[^]*:2: .*"reboot"/);
  await rig.start();
  expect(await refusal()).toContain('another agent is running');
});
