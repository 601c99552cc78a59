import type { Facts } from '../../core/model/ledger.js';
import type { Task } from '../../core/model/protocol.js';
import type { Run } from '../../core/model/repair.js';
import type { Seconds } from '../../core/model/time.js';
import { isCleared } from '../../core/repair/attempts.js';
import { repairOf, situationOf, type ControllerContext } from './context.js';

export type RunNews = Omit<Run, 'term'> & { machine: string };

/** Notes that the server's step on this machine begins, if one is due. It is to be started after the commit. */
export function beginRun(context: ControllerContext, machine: string, term: number, now: Seconds): Task | undefined {
  const { attempt } = repairOf(context, machine);
  if (attempt?.by !== 'server' || attempt.withheld) return undefined;
  const situation = situationOf(context, machine, now);
  if (situation.run?.id === attempt.task.id || !isCleared(attempt, situation)) return undefined;
  context.ledger.facts.run.set(machine, { id: attempt.task.id, status: 'running', term });
  return attempt.task;
}

export function recordRun({ run }: Facts<'run'>, { machine, ...news }: RunNews): void {
  const known = run.get(machine);
  if (known?.id === news.id) run.set(machine, { ...news, term: known.term });
}

/** How a step that an earlier server began has ended cannot be found out. */
export function abandonRuns({ run }: Facts<'run'>, term: number): void {
  for (const [machine, each] of run.entries()) {
    if (each.status !== 'running' || each.term === term) continue;
    run.set(machine, { id: each.id, term, status: 'unknown', detail: 'the server stopped meanwhile' });
  }
}
