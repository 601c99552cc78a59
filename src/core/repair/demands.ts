import type { Repair } from '../model/repair.js';
import { DEAD_GPU_CLASSES, type SignalClass } from '../model/signal.js';
import { evicts, type Finding } from '../model/verdict.js';
import type { Accused } from './situation.js';

const HOST_CLASSES: readonly (SignalClass | undefined)[] = ['host-fault', 'crashed', 'silent'];

function rebootedSince({ bootId }: Finding, { report }: Accused): boolean {
  return bootId !== undefined && report !== undefined && bootId !== report.bootId;
}

/** From before the machine joined, or from before `act`. */
function isOld(finding: Finding, { actFrom }: Repair, { actSince = Infinity }: Accused): boolean {
  return (
    finding.beforeJoin === true || finding.at < Math.max(actSince, typeof actFrom === 'number' ? actFrom : -Infinity)
  );
}

/**
 * The findings that call for a repair. One whose machine has rebooted since may be over: it calls for a burn-in only.
 */
function evicting(situation: Accused): Finding[] {
  return situation.verdict.findings.filter((finding) => evicts(finding) && !rebootedSince(finding, situation));
}

export function demandsRepair(situation: Accused): boolean {
  return evicting(situation).length > 0;
}

/** A GPU reset cannot help. */
export function demandsReboot(situation: Accused): boolean {
  return situation.verdict.findings.some(
    (finding) => !rebootedSince(finding, situation) && (finding.needsReboot || HOST_CLASSES.includes(finding.class)),
  );
}

/** Whether what would be done to the machine rests only on old faults. */
export function restsOnOldFaults(repair: Repair, situation: Accused): boolean {
  const grounds = demandsRepair(situation) ? evicting(situation) : situation.verdict.findings;
  return grounds.every((finding) => isOld(finding, repair, situation));
}

/** Old faults are dropped once the machine has rebooted. In `approve` a person decides about every fault. */
export function isOver(repair: Repair, situation: Accused): boolean {
  if (situation.mode === 'approve' || (situation.mode === 'observe' && repair.state !== 'Healthy')) return false;
  return situation.verdict.findings.every((each) => isOld(each, repair, situation) && rebootedSince(each, situation));
}

const isDeath = (finding: Finding) => finding.class !== undefined && DEAD_GPU_CLASSES.includes(finding.class);

/** The findings of a dead GPU that call for a repair. After a reboot the GPU may work, and the jobs on it too. */
export function standingDeaths(situation: Accused): Finding[] {
  return evicting(situation).filter(isDeath);
}

export function namedGpus({ verdict }: Accused): { gpus: string[]; deadGpus: string[] } {
  const addresses = (findings: Finding[]) => [...new Set(findings.flatMap(({ pci }) => pci ?? []))];
  return { gpus: addresses(verdict.findings), deadGpus: addresses(verdict.findings.filter(isDeath)) };
}
