// 10,000 agents over TLS: at rest, through a restart of the server, and in a storm of faults; beside a bare Node server.
// Usage: node bench/fleet.bench.js [AGENTS] [CURVE]
// Needs Linux, and a hard limit on open files above the number of agents.
import { execFileSync } from 'node:child_process';
import { once } from 'node:events';
import { createServer } from 'node:http';
import { setTimeout as sleep } from 'node:timers/promises';
import { fileURLToPath } from 'node:url';
import { checkStorm } from './fleet/storm-check.js';
import { cpuSeconds, kill, memory, start } from './support/processes.js';
import { count, inMiB, inSeconds, percent, printTable, printTarget } from './support/report.js';
import { bareServer, JOIN, realServer } from './support/servers.js';

const AGENTS = Number(process.argv[2] ?? 10_000);
/** What the agents offer for the key exchange. OpenSSL 3.0 chooses this one, unless a host's config says otherwise. */
const CURVE = process.argv[3] ?? 'X25519';
const [BUDGET, FLOOR, DERATE_BELOW] = [0.02, 0.93, 0.95];
// The defaults. A server that has started judges no silence until both have passed.
const [HEARTBEAT, SILENT_AFTER] = [10, 40];

const FILES = Math.ceil(1.2 * AGENTS) + 256;
if (Number(execFileSync('sh', ['-c', 'ulimit -Hn'])) < FILES) throw new Error(`Raise "ulimit -Hn" to ${FILES}.`);

const names = Array.from({ length: AGENTS }, (_, index) => `gpu-${index}`);
const wait = (seconds) => sleep(Math.max(0, seconds) * 1000);
const now = () => performance.now() / 1000;

function startAgents() {
  const program = fileURLToPath(new URL('fleet/agents.js', import.meta.url));
  const child = start([process.execPath, '--max-semi-space-size=64', program, CURVE], {
    env: JOIN,
    stdio: ['ignore', 'inherit', 'inherit', 'ipc'],
  });
  child.on('exit', (code) => code && process.exit(code));
  const ask = async (command, args) => {
    child.send({ command, ...args });
    return (await once(child, 'message', { signal: AbortSignal.timeout(600_000) }))[0].result;
  };
  return Object.assign(child, { ask });
}

/** Prometheus every 15 s, and a dashboard every second. Gives what the dashboard has seen so far. */
function watch({ get }) {
  const seen = { looks: 0, silent: new Set() };
  const every = async (seconds, look) => {
    // The server is down at times.
    for (; ; await wait(seconds)) await look().catch(() => undefined);
  };
  let after = '';
  void every(15, () => get('/metrics'));
  void every(1, async () => {
    const { cursor, machines } = JSON.parse(await get(`/v1/overview?after=${after}`));
    after = cursor;
    seen.looks++;
    for (const { name, agent } of machines) if (agent === 'silent') seen.silent.add(name);
  });
  return seen;
}

async function cpuDuring(processes, work) {
  const before = processes.map(cpuSeconds);
  const result = await work();
  return [result, ...processes.map((child, index) => cpuSeconds(child) - before[index])];
}

/** After the restart, the fleet rests until `restUntil` seconds have passed. */
async function play(server, restUntil) {
  const agents = startAgents();
  let running = await server.start();
  const [, joinCpu] = await cpuDuring([running], () => agents.ask('join', { url: server.url, names }));
  await wait(HEARTBEAT);
  const [, restCpu] = await cpuDuring([running], () => wait(2 * HEARTBEAT));
  const first = memory(running);

  await kill(running);
  running = await server.start();
  const startedAt = now();
  const [back, backCpu, backAgentsCpu] = await cpuDuring([running, agents], () => agents.ask('everyoneAnswered'));
  await wait(Math.max(HEARTBEAT / 2, startedAt + restUntil - now()));

  const [storm, stormCpu, stormAgentsCpu] = await cpuDuring([running, agents], () => agents.ask('storm'));
  await wait(HEARTBEAT / 2);
  const gap = await agents.ask('longestGap');
  const peak = Math.max(first.peak, memory(running).peak);
  const decisions = server.get && JSON.parse(await server.get('/v1/decisions?limit=10000'));
  await Promise.all([kill(agents), kill(running)]);
  const cpu = { joinCpu, backCpu, backAgentsCpu, stormCpu, stormAgentsCpu };
  return { ...cpu, rest: restCpu / (2 * HEARTBEAT), resident: first.resident, peak, back, storm, gap, decisions };
}

const bare = await play(await bareServer(), 0);

let alerts = 0;
const receiver = createServer((request, response) => request.resume().on('end', () => response.end(String(++alerts))));
await once(receiver.listen(0, '127.0.0.1'), 'listening');
const server = await realServer({
  mode: 'act',
  fleet: names.map((name, index) => ({ name, gpus: 8, rack: `r${index >> 2}`, link: `leaf-${index >> 5}` })),
  budget: percent(BUDGET),
  governor: { floor: percent(FLOOR), derateBelow: percent(DERATE_BELOW) },
  alerts: { receivers: { hook: { webhook: `http://127.0.0.1:${receiver.address().port}` } } },
});
const seen = watch(server);
const real = await play(server, SILENT_AFTER + HEARTBEAT + 2);
if (seen.looks < SILENT_AFTER / 4) throw new Error('The dashboard was hardly answered.');

if (real.decisions.next !== null) throw new Error('There are more decisions than one page holds.');
const storm = checkStorm(real.decisions.items, real.storm, AGENTS);
const silences = real.decisions.items.filter(({ reason }) => /silent/.test(reason)).length;
const faults = count(real.storm.machines.length);
const row = (what, key, show) => [what, show(bare[key]), show(real[key])];
printTable([
  [`${count(AGENTS)} agents, ${CURVE}`, 'Bare server', 'fleethealth'],
  row('All join: CPU', 'joinCpu', inSeconds),
  row('At rest: share of a core', 'rest', percent),
  row('At rest: resident memory', 'resident', inMiB),
  row('Peak memory of the whole run', 'peak', inMiB),
  row('Restart: from listening until all are answered', 'back', inSeconds),
  row("Restart: the server's CPU for that", 'backCpu', inSeconds),
  row("Restart: the load generator's CPU", 'backAgentsCpu', inSeconds),
  row('Longest that any agent went unanswered', 'gap', inSeconds),
  row(`${faults} faults: until all are answered`, 'storm', ({ seconds }) => inSeconds(seconds)),
  row(`${faults} faults: the server's CPU for that`, 'stormCpu', inSeconds),
  row(`${faults} faults: the load generator's CPU`, 'stormAgentsCpu', inSeconds),
]);
const outcome = Object.entries(storm.tally).map(([state, machines]) => `${machines} ${state}`);
console.log(`The storm left ${outcome.join(', ')}. The webhook had ${alerts} messages 5 s later.\n`);

printTarget(`under 700 MiB at its peak: ${inMiB(real.peak)}`, real.peak < 700);
printTarget(`under half a core at rest: ${percent(real.rest)}`, real.rest < 0.5);
printTarget(
  `no false silence: ${silences} decisions, and ${seen.silent.size} machines shown as silent`,
  silences === 0 && storm.bystanders === 0 && seen.silent.size === 0,
);
// A decision bears the time at which its pass began. An answer comes only after the commit.
const decided = Math.max(storm.decidedWithin, real.storm.seconds);
printTarget(`${faults} faults decided, stored and answered within 2 s: ${inSeconds(decided)}`, decided <= 2);
const slots = Math.ceil(BUDGET * AGENTS);
printTarget(`the budget: at most ${storm.mostSlots} of ${slots} slots`, storm.mostSlots <= slots);
printTarget(
  `the floor of ${percent(FLOOR)}: at least ${percent(storm.leastServing, 2)} served`,
  storm.leastServing >= FLOOR - 1e-9,
);
process.exit();
