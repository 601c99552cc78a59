// What the agent costs at rest and in a flood, over TLS and with a config, beside an idle Node process.
// Where it may read /dev/kmsg, one agent follows that.
import { accessSync, appendFileSync, constants } from 'node:fs';
import { setTimeout as sleep } from 'node:timers/promises';
import { cpuSeconds, MAIN, memory, scratch, start, until, written } from './support/processes.js';
import { count, inMiB, inSeconds, percent, printTable, printTarget } from './support/report.js';
import { JOIN, realServer } from './support/servers.js';

const [SETTLE, REST] = [20, 30];
const FLOOD = 800_000;

const server = await realServer({});
await server.start();
const config = written('agent.yaml', 'actions: {reset-gpu: ["true"], cordon: ["true"], uncordon: ["true"]}');
const log = written('kern.log', '');

function agent(name, path) {
  const flags = [
    '--server',
    server.url,
    '--name',
    name,
    '--config',
    config,
    '--data-dir',
    scratch(name),
    '--log',
    path,
  ];
  return start([process.execPath, MAIN, 'agent', ...flags], { env: JOIN, stdio: 'ignore' });
}

const idle = start([process.execPath, '-e', 'setInterval(() => {}, 1e6)']);
const agents = { 'a file': agent('file', log) };
try {
  accessSync('/dev/kmsg', constants.R_OK);
  if (process.getuid() === 0) agents['`/dev/kmsg`'] = agent('kmsg', '/dev/kmsg');
} catch {
  console.log('/dev/kmsg cannot be read here, so it is left out.\n');
}
const list = async (what) => JSON.parse(await server.get(`/v1/${what}`)).items;
await until('the agents to join', async () => (await list('machines')).length === Object.keys(agents).length, 60);

await sleep(SETTLE * 1000);
const resting = [idle, ...Object.values(agents)];
const before = resting.map(cpuSeconds);
await sleep(REST * 1000);
const [base, ...atRest] = resting.map((child, index) => ({
  size: memory(child).resident,
  share: (cpuSeconds(child) - before[index]) / REST,
}));

const flooded = agents['a file'];
const floodBegan = cpuSeconds(flooded);
appendFileSync(log, 'NVRM: Xid (PCI:0000:3b:00): 95, pid=1, name=python, Uncontained: FBHUB. RST: Yes\n'.repeat(FLOOD));
let signals;
await until('the flood to arrive', async () => {
  await sleep(500);
  signals = await list('signals?machine=file');
  return signals.reduce((lines, { xid, count = 1 }) => lines + (xid === 95 ? count : 0), 0) === FLOOD;
});
const { peak } = memory(flooded);

const sizes = (size) => [inMiB(size), (size / base.size).toFixed(2)];
printTable([
  ['', 'Resident memory', 'Times idle Node', 'CPU'],
  ['An idle Node process', ...sizes(base.size), `${percent(base.share, 2)} of a core`],
  ...Object.keys(agents).map((source, index) => [
    `At rest, following ${source}`,
    ...sizes(atRest[index].size),
    `${percent(atRest[index].share, 2)} of a core`,
  ]),
  [
    `Peak, when ${count(FLOOD)} lines become ${signals.length} signals`,
    ...sizes(peak),
    inSeconds(cpuSeconds(flooded) - floodBegan),
  ],
]);
const most = (key) => Math.max(...atRest.map((each) => each[key]));
printTarget("at rest, at most 1.5 times idle Node's memory", most('size') <= 1.5 * base.size);
printTarget('at rest, at most 0.5% of a core', most('share') <= 0.005);
printTarget("in the flood, at most twice idle Node's memory", peak <= 2 * base.size);
process.exit();
