// From a killed machine to the survivor's next training step, beside the real torchrun. Needs the PyTorch that
// test/real/install.sh installs. A machine is a launcher and its worker, on loopback; both get SIGKILL.
import { execFileSync, spawn } from 'node:child_process';
import { once } from 'node:events';
import { existsSync, mkdtempSync, readFileSync, rmSync } from 'node:fs';
import { loadavg, tmpdir } from 'node:os';
import { dirname, join } from 'node:path';
import { createInterface } from 'node:readline';
import { setTimeout as sleep } from 'node:timers/promises';
import { fileURLToPath } from 'node:url';
import { installed } from '../test/support/components.js';
import { freePort, MAIN, until } from './support/processes.js';

const WORKER = fileURLToPath(new URL('launcher/worker.py', import.meta.url));
const TORCHRUN = installed('pytorch', 'torchrun');
const RUNS = 3;
/** torchrun's default heartbeat. The kills are spread evenly over it. */
const HEARTBEAT_MS = 5000;

if (!existsSync(TORCHRUN)) throw new Error('PyTorch is missing: run "bash test/real/install.sh".');
const folder = mkdtempSync(join(tmpdir(), 'fleethealth-bench-'));
const env = {
  ...process.env,
  PATH: `${dirname(TORCHRUN)}:${process.env.PATH}`,
  TMPDIR: folder,
  GLOO_SOCKET_IFNAME: 'lo',
  OMP_NUM_THREADS: '1',
  // Without it, torchrun's later rounds can hang.
  TORCH_DISABLE_SHARE_RDZV_TCP_STORE: '1',
};

const torchrun = [TORCHRUN];
const CONTENDERS = [
  { name: 'fleethealth run', command: [process.execPath, MAIN, 'run'] },
  { name: 'torchrun', command: torchrun },
  { name: 'torchrun, keep_alive_interval=1', command: torchrun, conf: ['keep_alive_interval=1'] },
  {
    name: 'torchrun, keep_alive_interval=1, last_call_timeout=1',
    command: torchrun,
    conf: ['keep_alive_interval=1', 'last_call_timeout=1'],
  },
];

function startMachine([program, ...args]) {
  const launcher = spawn(program, args, { env, stdio: ['ignore', 'pipe', 'ignore'] });
  const machine = { launcher, gone: once(launcher, 'close'), worldSize: 0, worker: undefined };
  createInterface({ input: launcher.stdout }).on('line', (line) => {
    const [word, worldSize, pid] = line.split(' ');
    if (word === 'step') Object.assign(machine, { worldSize: Number(worldSize), worker: Number(pid) });
  });
  return machine;
}

async function recovery({ command, conf = [] }, id, delayMs) {
  const endpoint = `127.0.0.1:${await freePort()}`;
  const flags = ['--nnodes=1:2', '--max-restarts=3', '--local-addr=127.0.0.1', `--rdzv-id=${id}`];
  flags.push('--rdzv-backend=c10d', `--rdzv-endpoint=${endpoint}`);
  // The survivor holds torchrun's rendezvous: its job would not outlive that machine.
  const machines = [1, 0].map((isHost) =>
    startMachine([...command, ...flags, `--rdzv-conf=${[`is_host=${isHost}`, ...conf]}`, WORKER]),
  );
  const [survivor, victim] = machines;
  try {
    await until('both machines to train', () => machines.every(({ worldSize }) => worldSize === 2));
    await sleep(1000 + delayMs);
    const killedAt = performance.now();
    victim.launcher.kill('SIGKILL');
    process.kill(victim.worker, 'SIGKILL');
    await until('the survivor to train', () => survivor.worldSize === 1);
    return (performance.now() - killedAt) / 1000;
  } finally {
    for (const { launcher } of machines) launcher.kill();
    await Promise.all(machines.map(({ gone }) => gone));
  }
}

const dataDir = join(folder, 'server');
const server = spawn(process.execPath, [MAIN, 'serve', '--data-dir', dataDir, '--listen', '127.0.0.1:0'], {
  stdio: 'ignore',
});
try {
  await until('the server', () => existsSync(join(dataDir, 'url')));
  env.FLEETHEALTH_SERVER = readFileSync(join(dataDir, 'url'), 'utf8').trim();
  const create = [
    'token',
    'create',
    '--role=job',
    '--owner=bench',
    `--data-dir=${dataDir}`,
    `--server=${env.FLEETHEALTH_SERVER}`,
  ];
  env.FLEETHEALTH_TOKEN = execFileSync(process.execPath, [MAIN, ...create], { encoding: 'utf8', stdio: 'pipe' }).trim();

  const times = CONTENDERS.map(() => []);
  for (let run = 0; run < RUNS; run++) {
    for (const [index, contender] of CONTENDERS.entries()) {
      times[index].push(await recovery(contender, `job-${run}-${index}`, (run * HEARTBEAT_MS) / RUNS));
      console.error(
        `run ${run + 1}, ${contender.name}: ${times[index].at(-1).toFixed(1)} s (load ${loadavg()[0].toFixed(1)})`,
      );
    }
  }

  const sorted = times.map((each) => each.toSorted((a, b) => a - b));
  const medians = sorted.map((each) => each[RUNS >> 1]);
  console.log(`| Launcher | Median of ${RUNS} | Range |\n|---|---|---|`);
  for (const [index, { name }] of CONTENDERS.entries()) {
    console.log(
      `| ${name} | ${medians[index].toFixed(1)} s | ${sorted[index][0].toFixed(1)}-${sorted[index].at(-1).toFixed(1)} s |`,
    );
  }
  const [ours, byDefault, ...tuned] = medians;
  const percent = (other) => `${Math.round((100 * ours) / other)}%`;
  console.log(`\nOurs is ${percent(byDefault)} of torchrun's default time (the aim: at most 50%),`);
  console.log(`and ${percent(Math.min(...tuned))} of its best tuned time (at most 100%).`);
} finally {
  server.kill();
  await once(server, 'exit');
  rmSync(folder, { recursive: true, force: true });
}
