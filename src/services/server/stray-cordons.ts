import { RESTORED, type Ledger } from '../../core/model/ledger.js';
import type { Seconds } from '../../core/model/time.js';
import { cordon } from '../../core/repair/moves.js';
import { repairOf, situationOf, type ControllerContext } from '../controller/context.js';
import type { Controller } from '../controller/controller.js';
import type { HealthService } from '../health/health-service.js';
import { claimCordon } from './nodes.js';

interface Parts {
  context: ControllerContext & { ledger: Ledger };
  controller: Controller;
  health: HealthService;
}

/** A cordon that bears our mark in the scheduler and that we never ordered is adopted, for as long as it stands. */
export function followStrayCordon({ context, health }: Parts, machine: string, now: Seconds): void {
  const { facts } = context.ledger;
  const node = facts.node.get(machine);
  if (!node || facts.repair.get(machine)?.cordon !== undefined) return;
  if (node.cordon.by !== 'us') return health.disown(machine, now);
  if (node.ours.includes(node.cordon.id)) return;
  claimCordon(facts, machine, node.cordon.id);
  health.adopt(machine, node.cordon.reason, now);
}

/**
 * On plain hosts an agent lifts a cordon that is not ordered. So after a restore, a machine that was found faulty since
 * the backup would go back to work, unless the cordon in its agent's first report is kept for a person to judge.
 */
export function keepRestoredCordons({ context, controller, health }: Parts, heard: string[], now: Seconds): void {
  const { facts } = context.ledger;
  const restoredAt = facts.since.get(RESTORED);
  if (restoredAt === undefined || context.config.scheduler !== 'none') return;
  for (const machine of heard) {
    const agent = facts.agent.get(machine);
    if (!agent || agent.heardAfterRestore === restoredAt || agent.report.cordon.by === 'unknown') continue;
    facts.agent.set(machine, { ...agent, heardAfterRestore: restoredAt });
    const repair = repairOf(context, machine);
    if (agent.report.cordon.by !== 'us' || repair.cordon !== undefined || repair.state === 'Retired') continue;
    health.adopt(machine, undefined, now);
    const situation = situationOf(context, machine, now);
    const kept = { ...repair, verdictId: situation.verdict?.id, restored: true };
    controller.apply(machine, cordon(kept, 'it was cordoned after the backup was made', situation));
  }
}
