import { describe, expect, test, vi } from 'vitest';
import { scheduledFleet } from '../../../test/support/scheduled-fleet.js';
import { powerCycle } from './power-cycle.js';

const POWER = [{ agent: ['fence_dummy'], options: { plug: '{machine}' } }];

/** A fleet whose power switch works unless `answer` says otherwise. */
async function powered(settings = {}, answer = undefined, names = undefined) {
  const calls = [];
  const steps = {
    'power-cycle': (call) =>
      powerCycle(async (action) => {
        const wasOff = calls.at(-1) === `off ${call.machine}`;
        calls.push(`${action} ${call.machine}`);
        const code = await answer?.(action);
        if (action === 'on' && code === undefined) fleet.boot(call.machine);
        return { how: 'exited', code: code ?? (action === 'status' && wasOff ? 2 : 0), output: '' };
      }, call),
  };
  const config = { ladder: ['reset-gpu', 'power-cycle'], power: POWER, ...settings };
  const fleet = await scheduledFleet(config, { steps, names });
  return { fleet, calls };
}

describe.each(['none', 'kubernetes'])('with scheduler %s', (scheduler) => {
  test('a dead machine is power-cycled without its agent, and tested', async () => {
    const { fleet, calls } = await powered({ scheduler });
    fleet.die('n1');
    await fleet.run(70);
    expect(calls).toEqual(['off n1', 'status n1', 'on n1', 'status n1']);
    expect(fleet.lines('transition').slice(-3)).toEqual(['n1 Remediating power-cycle', 'n1 Validating', 'n1 Healthy']);
    expect(fleet.agents.get('n1').ran).toEqual(['burn-in']);
  });

  test.each([
    ['behind a blamed switch', { fleet: [{ name: 'n[1-3]', link: 'switch' }] }, 3],
    ['when over half of the fleet is silent', {}, 5],
  ])('nothing is switched %s, not even a machine with a fault', async (_, settings, dead) => {
    const names = ['n1', 'n2', 'n3', 'n4', 'n5', 'n6', 'n7', 'n8'];
    const { fleet, calls } = await powered({ scheduler, ladder: ['power-cycle'], ...settings }, undefined, names);
    for (const name of names.slice(0, dead)) fleet.die(name);
    await fleet.run(60);
    fleet.fault('n1');
    await fleet.run(200);
    expect([calls, fleet.view('n1').state]).toEqual([[], 'Cordoned']);
  });

  test('a step that a restart cut short is not run again', async () => {
    const settings = { scheduler, timeouts: { 'power-cycle': '2m' } };
    const { fleet, calls } = await powered(settings, () => new Promise(() => {}));
    fleet.die('n1');
    await fleet.run(70);
    await fleet.restart();
    await fleet.run(200);
    expect(calls).toEqual(['off n1']);
    expect(fleet.view('n1')).toMatchObject({
      state: 'Quarantined',
      waiting: { reason: expect.stringContaining('the server stopped meanwhile') },
    });
  });
});

test('fenced jobs leave a dead machine at once, and the others only while it is off', async () => {
  const { fleet, calls } = await powered();
  fleet.scheduler.writes = calls;
  fleet.scheduler.running.set('n1', [{ name: 'a', fenced: true }, { name: 'b' }]);
  fleet.die('n1');
  await fleet.run(70);
  expect(calls.slice(1, 6)).toEqual(['release fenced n1', 'off n1', 'status n1', 'release all n1', 'on n1']);
});

test.each([
  ['will not go off', { status: 0 }, 'it was not seen to go off'],
  ['stays off', { on: 0, status: 2 }, 'it went off, and was not seen to come on again'],
  ['cannot be reached', { off: 1, on: 1 }, 'it was not seen to go off: the fence agent exited 1'],
])('a machine that %s is quarantined, and releases no job unless it was off', async (_, codes, reason) => {
  const { fleet, calls } = await powered({}, (action) => codes[action]);
  fleet.scheduler.running.set('n1', [{ name: 'b' }]);
  fleet.die('n1');
  await fleet.run(70);
  expect(fleet.view('n1')).toMatchObject({
    state: 'Quarantined',
    waiting: { reason: expect.stringContaining(reason) },
  });
  expect(calls).toContain('on n1');
  expect(fleet.scheduler.writes.includes('release all n1')).toBe(codes.status === 2);
});

test('a leader that is deposed while it waits for the commit of a step does not begin it', async () => {
  const { fleet, calls } = await powered({ scheduler: 'none' });
  const store = fleet.store();
  const commit = store.commit.bind(store);
  let isDeposed = false;
  store.commit = async (term, changes) => {
    await commit(term, changes);
    if (!changes.facts.some(({ kind }) => kind === 'run')) return;
    await store.lead();
    isDeposed = true;
  };
  fleet.die('n1');
  for (let second = 0; second < 70 && !isDeposed; second++) await fleet.run(1);
  await vi.advanceTimersByTimeAsync(5000);
  expect([isDeposed, calls]).toEqual([true, []]);
});
