// What the agent costs at rest and in a flood, beside an idle Node process, and how soon a line reaches the server.
import { spawn } from 'node:child_process';
import { generateKeyPairSync } from 'node:crypto';
import { EventEmitter, once } from 'node:events';
import { appendFileSync, mkdtempSync, readFileSync, rmSync, writeFileSync } from 'node:fs';
import { createServer } from 'node:https';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { json } from 'node:stream/consumers';
import { setTimeout as sleep } from 'node:timers/promises';
import { fileURLToPath } from 'node:url';
import { certificatesOf } from '../dist/adapters/network/own-certificate.js';
import { pinOf } from '../dist/adapters/network/trust.js';

const MAIN = fileURLToPath(new URL('../dist/cli/main.js', import.meta.url));
const REST_MS = 20_000;
const LINES = 100;
const FLOOD = 800_000;

const folder = mkdtempSync(join(tmpdir(), 'fleethealth-bench-'));
const [log, config] = [join(folder, 'kern.log'), join(folder, 'agent.yaml')];
writeFileSync(log, '');
writeFileSync(config, 'actions: {reset-gpu: ["true"]}');

const { privateKey, publicKey } = generateKeyPairSync('ec', { namedCurve: 'P-256' });
const { cert } = await certificatesOf(privateKey, ['127.0.0.1']);
const key = privateKey.export({ type: 'pkcs8', format: 'pem' });
process.env.FLEETHEALTH_PIN = pinOf(publicKey);

const arrivals = new EventEmitter();
const server = createServer({ cert, key }, async (request, response) => {
  const { signals, knownVersion } = await json(request);
  for (const signal of signals) arrivals.emit('signal', signal);
  const answer = JSON.stringify({ version: '1', heartbeat: 10, xids: {}, orders: { mode: 'act', state: 'Healthy' } });
  setTimeout(() => response.end(answer), knownVersion && signals.length === 0 ? 10_000 : 0).unref();
});
await once(server.listen(0, '127.0.0.1'), 'listening');

const node = (...args) => spawn(process.execPath, args, { stdio: 'ignore' });
const url = `https://127.0.0.1:${server.address().port}`;
const agent = (name, ...args) => node(MAIN, 'agent', '--server', url, '--data-dir', join(folder, name), ...args);
const mebibytes = ({ pid }, field) =>
  (new RegExp(`${field}:\\s*(\\d+)`).exec(readFileSync(`/proc/${pid}/status`, 'utf8'))[1] / 1024).toFixed(0);
const cpuMs = ({ pid }) => readFileSync(`/proc/${pid}/schedstat`, 'utf8').split(' ')[0] / 1e6;
const xid = (code, gpu) => `NVRM: Xid (PCI:0000:${gpu.toString(16).padStart(2, '0')}:00): ${code}, pid=1, name=a, b\n`;

const processes = {
  'idle Node': node('-e', 'setInterval(() => {}, 1e6)'),
  'agent, file': agent('file', '--log', log),
  'agent, file, config': agent('config', '--log', join(folder, 'agent.yaml'), '--config', config),
  ...(process.getuid() === 0 && { 'agent, /dev/kmsg': agent('kmsg') }),
};
try {
  await sleep(REST_MS);
  const before = Object.values(processes).map(cpuMs);
  await sleep(REST_MS);
  for (const [index, [name, child]] of Object.entries(processes).entries()) {
    const share = ((cpuMs(child) - before[index]) / REST_MS) * 100;
    console.log(`${name.padEnd(20)} ${mebibytes(child, 'VmRSS')} MiB resident, ${share.toFixed(2)}% of a core at rest`);
  }

  const delays = [];
  for (let gpu = 0; gpu < LINES; gpu++) {
    await sleep(Math.random() * 100);
    const start = performance.now();
    appendFileSync(log, xid(13, gpu));
    await once(arrivals, 'signal');
    delays.push(performance.now() - start);
  }
  delays.sort((a, b) => a - b);
  console.log(`line to server: median ${delays[LINES / 2].toFixed(0)} ms, most ${delays.at(-1).toFixed(0)} ms`);

  const flooded = processes['agent, file'];
  const floodStart = cpuMs(flooded);
  const seen = { lines: 0, signals: 0 };
  arrivals.on('signal', ({ count = 1 }) =>
    Object.assign(seen, { lines: seen.lines + count, signals: seen.signals + 1 }),
  );
  appendFileSync(log, xid(95, 1).repeat(FLOOD));
  while (seen.lines < FLOOD) await once(arrivals, 'signal');
  const cost = `${((cpuMs(flooded) - floodStart) / 1000).toFixed(1)} s of CPU, peak ${mebibytes(flooded, 'VmHWM')} MiB`;
  console.log(`flood: ${seen.lines} lines became ${seen.signals} signals, in ${cost}`);
} finally {
  for (const child of Object.values(processes)) child.kill('SIGKILL');
  server.close().closeAllConnections();
  rmSync(folder, { recursive: true, force: true, maxRetries: 5 });
}
