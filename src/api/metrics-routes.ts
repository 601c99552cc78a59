import { Counter, Gauge, Registry } from 'prom-client';
import { MODES, STATES } from '../core/model/states.js';
import type { Server } from '../services/server/server.js';
import { viewMachine, viewStatus } from '../services/server/views.js';
import { route } from './route.js';

/** The values of its labels, and then its own. Samples with the same labels add up. */
type Sample = [...string[], number | boolean];

/** No label takes its values from the machines, jobs or domains, so a larger fleet has no more series. */
function scrape(server: Server): Promise<string> {
  const { plane, tally } = server;
  const now = server.now();
  const { pools, budget, paused, pages, blames } = viewStatus(plane, now);
  const machines = [...plane.context.fleet.machines.keys()].map((name) => viewMachine(plane, name, now));
  const receivers = server.couriers?.view(plane.context.ledger.facts) ?? [];

  const registry = new Registry();
  const metric = (name: string, help: string, labelNames: string[], samples: Iterable<Sample>) => {
    const setup = { name: `fleethealth_${name}`, help, labelNames, registers: [registry] };
    const series = name.endsWith('_total') ? new Counter(setup) : new Gauge(setup);
    for (const sample of samples) series.labels(...(sample.slice(0, -1) as string[])).inc(Number(sample.at(-1)));
  };
  const each = <Item>(items: readonly Item[], sample: (item: Item) => Sample | undefined) =>
    items.map(sample).filter((found) => found !== undefined);
  const zeros = (...values: string[]) => each(values, (value) => [value, 0]);
  const count = (has: (machine: (typeof machines)[number]) => unknown): Sample[] => [[machines.filter(has).length]];

  metric(
    'machines',
    'Machines in each state.',
    ['pool', 'state'],
    [
      ...pools.flatMap(({ name }) => each(STATES, (state) => [name, state, 0])),
      ...each(machines, ({ pool, state }) => [pool, state, 1]),
    ],
  );
  metric(
    'agents',
    'Machines, by what is heard of their agent.',
    ['status'],
    [...zeros('none', 'up', 'silent', 'stopped'), ...each(machines, ({ agent }) => [agent, 1])],
  );
  metric(
    'agent_problems',
    'Agents that report a problem of their own.',
    [],
    count(({ problem }) => problem),
  );
  metric(
    'verdicts',
    'Machines with an open verdict.',
    [],
    count(({ verdict }) => verdict),
  );
  metric(
    'waiting',
    'Machines with a verdict, by what they wait for.',
    ['for'],
    [
      ...zeros('approval', 'budget', 'governor', 'person'),
      ...each(machines, ({ waiting }) => waiting && [waiting.for, 1]),
    ],
  );
  metric(
    'gpus',
    "GPUs of a pool's fixed machines.",
    ['pool'],
    each(pools, ({ name, gpus }) => [name, gpus]),
  );
  metric(
    'serving_gpus',
    'Those of them that serve.',
    ['pool'],
    each(pools, ({ name, serving }) => [name, serving]),
  );
  metric(
    'floor_ratio',
    "A pool's floor, where it has one.",
    ['pool'],
    each(pools, ({ name, floor }) => (floor === undefined ? undefined : [name, floor])),
  );
  metric('budget_slots', "Slots in the fleet's budget.", [], [[budget.limit]]);
  metric('budget_used_slots', 'Those of them that are taken.', [], [[budget.used]]);
  metric(
    'pool_budget_slots',
    "Slots in a pool's own budget.",
    ['pool'],
    each(pools, (pool) => pool.budget && [pool.name, pool.budget.limit]),
  );
  metric(
    'pool_budget_used_slots',
    'Those of them that are taken.',
    ['pool'],
    each(pools, (pool) => pool.budget && [pool.name, pool.budget.used]),
  );
  metric(
    'mode',
    "1 for a pool's mode.",
    ['pool', 'mode'],
    pools.flatMap((pool) => each(MODES, (mode) => [pool.name, mode, mode === pool.mode])),
  );
  metric('paused', '1 while repairs are paused.', [], [[paused !== undefined]]);
  metric(
    'config_refused',
    '1 while the config on disk is not the one in force.',
    [],
    [[server.configRefusal !== undefined]],
  );
  metric(
    'pages',
    'Open pages, by their name up to any slash.',
    ['kind'],
    [...zeros('floor', 'budget'), ...each(pages, ({ name }) => [name.replace(/\/.*/s, ''), 1])],
  );
  metric(
    'blames',
    'Jobs and domains that are blamed.',
    ['kind'],
    [...zeros('job', 'link', 'rack', 'power'), ...each(blames, ({ kind }) => [kind, 1])],
  );

  metric('signals_total', 'Signals, with the repeats merged into them.', ['class'], tally.signals);
  metric('decisions_total', 'Decisions.', ['type'], tally.decisions);
  metric('transitions_total', 'Machines that entered a state.', ['to'], tally.transitions);
  metric('ignored_alerts_total', "Alertmanager's alerts that gave no signal.", ['reason'], tally.ignoredAlerts);
  metric('passes_total', 'Passes that were committed.', [], [[tally.passes.count]]);
  metric('pass_seconds_total', 'The time that they took.', [], [[tally.passes.length]]);
  metric('resident_memory_bytes', "The server's resident memory.", [], [[process.memoryUsage.rss()]]);

  metric(
    'receiver_failing',
    '1 while a receiver keeps failing.',
    ['receiver'],
    each(receivers, ({ name, warning }) => [name, warning !== undefined]),
  );
  metric(
    'receiver_waiting',
    'Notices that a receiver has yet to accept.',
    ['receiver'],
    each(receivers, ({ name, waiting }) => [name, waiting]),
  );
  metric(
    'receiver_requests_total',
    'Requests to a receiver.',
    ['receiver', 'outcome'],
    receivers.flatMap((receiver) =>
      each(['delivered', 'failed'] as const, (outcome) => [receiver.name, outcome, receiver[outcome]]),
    ),
  );
  metric(
    'receiver_dropped_total',
    'Notices dropped from a full outbox.',
    ['receiver'],
    each(receivers, ({ name, dropped }) => [name, dropped]),
  );
  return registry.metrics();
}

export const metricsRoutes = [
  route({
    method: 'get',
    path: '/metrics',
    summary: 'Metrics for Prometheus; 503 from a server that does not lead or has no store',
    role: 'viewer',
    produces: Registry.PROMETHEUS_CONTENT_TYPE,
    handle: ({ server }) => scrape(server),
  }),
];
