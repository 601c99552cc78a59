import { signature, type MachineAct } from '../model/act.js';
import type { Repair } from '../model/repair.js';
import { beginDraining } from './draining.js';
import { close, cordon, stay, transition, type Move } from './moves.js';
import type { Situation } from './situation.js';

/** A move, or why there is nothing to do. With `accuse`, the health service adds the person's verdict. */
export type Answer = (Move & { accuse?: boolean }) | { refused: string };

/** What a person's act does to one machine's record. */
export function answer(repair: Repair, act: MachineAct, situation: Situation): Answer {
  if (repair.state === 'Retired' && act.act !== 'clear') return { refused: 'it is retired; "clear" brings it back' };
  switch (act.act) {
    case 'approve':
      return approve(repair, situation);
    case 'clear':
      return clear(repair, act, situation);
    case 'retire':
      return close(repair, 'dismissed', `retired ${signature(act)}`, situation, 'Retired');
    case 'repair':
      return { ...askRepair(repair, act, situation), accuse: true };
    case 'maintain':
      return maintain(repair, act, situation);
  }
}

function approve(repair: Repair, { verdict, mode }: Situation): Answer {
  if (!verdict) return { refused: 'it has no verdict, so there is nothing to approve' };
  if (mode === 'observe') return { refused: 'the mode is observe, which changes nothing; set "mode: approve" first' };
  if (repair.stalled && repair.state === 'Cordoned') {
    return stay({ ...repair, approved: true, stalled: { ...repair.stalled, retryAt: 0 } });
  }
  if (repair.evicted === undefined || repair.state === 'Cordoned') return stay({ ...repair, approved: true });
  if (repair.waiting?.for === 'approval') return stay({ ...repair, rebootApproved: true });
  return { refused: `it is ${repair.state}, and waits for no approval` };
}

function clear(repair: Repair, act: MachineAct, situation: Situation): Answer {
  const cleared = `cleared ${signature(act)}`;
  if (!situation.verdict && repair.state === 'Healthy') {
    return { refused: 'it has no verdict, so there is nothing to clear' };
  }
  // A request that is sent again, because its answer was lost, must not undo the burn-in that the first one asked for.
  if (repair.recheck && !act.force) {
    return { refused: 'it is cleared already, and its burn-in is due; --force skips it' };
  }
  const needsBurnIn = repair.state === 'Quarantined' || repair.state === 'Retired';
  if (!needsBurnIn || act.force) return close(repair, 'dismissed', cleared, situation);

  if (situation.mode === 'observe') {
    return { refused: 'it needs a burn-in, which observe mode does not run; --force skips it' };
  }
  if (repair.state === 'Retired') {
    const returning = { ...repair, cordon: repair.cordon ?? `back-${situation.now}`, approved: true, recheck: true };
    return { ...cordon(returning, `${cleared}; a burn-in comes first`, situation), accuse: true };
  }
  const rechecking: Repair = {
    ...repair,
    recheck: true,
    freshAfter: situation.now,
    next: { do: 'burn-in', because: cleared },
  };
  return transition(rechecking, 'Validating', `${cleared}; a burn-in comes first`, situation);
}

/** A quarantined machine starts the ladder again. Any other takes the person's verdict like any verdict. */
function askRepair(repair: Repair, act: MachineAct, situation: Situation): Move {
  const { verdict } = situation;
  if (repair.state !== 'Quarantined' || !verdict || situation.mode === 'observe') return stay(repair);
  return beginDraining(
    { ...repair, tried: [], forced: undefined, restored: undefined },
    `repair asked for ${signature(act)}`,
    {
      ...situation,
      verdict,
    },
  );
}

function maintain(repair: Repair, { by, for: length = 0 }: MachineAct, { now }: Situation): Answer {
  const running = repair.maintenance && now < repair.maintenance.to ? repair.maintenance : undefined;
  if (length === 0 && !running) return { refused: 'it is not under maintenance' };
  return stay({ ...repair, maintenance: { by, from: running?.from ?? now, to: now + length } });
}
