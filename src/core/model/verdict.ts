import { RESPONSES, type Signal, type SignalClass, type VerdictResponse } from './signal.js';
import type { Seconds } from './time.js';

/** The boot of a signal that is known only to be from before the machine's present one. */
export const EARLIER_BOOT = 'earlier';

/** One ground for a verdict. Repeats of it are merged, and the latest gives the time and the boot. */
export interface Finding {
  rule: 'signal' | 'machine' | 'restarts' | 'pageFaults' | 'flapping' | 'silence' | 'person' | 'strayCordon';
  response: VerdictResponse;
  reason: string;
  class?: SignalClass;
  pci?: string;
  at: Seconds;
  bootId?: string;
  beforeJoin?: boolean;
  needsReboot?: boolean;
  /** A person has said that it passes the governor. */
  force?: boolean;
  count: number;
  evidence: Signal[];
}

/** All that stands against a machine. There is one at a time, however many faults it has. */
export interface Verdict {
  id: string;
  openedAt: Seconds;
  findings: [Finding, ...Finding[]];
  /** Why it is quarantined without repair. */
  repeatOffender?: string;
}

/** A stray cordon does not say what is wrong, so a fault of the same strength speaks for the verdict. */
export function isStronger(finding: Finding, than: Finding): boolean {
  const lead = RESPONSES.indexOf(finding.response) - RESPONSES.indexOf(than.response);
  return lead > 0 || (lead === 0 && isStrayCordon(than) && !isStrayCordon(finding));
}

/** The first of the strongest findings. */
export function strongest(verdict: Verdict): Finding {
  return verdict.findings.reduce((best, finding) => (isStronger(finding, best) ? finding : best));
}

export const isStrayCordon = ({ rule }: Finding): boolean => rule === 'strayCordon';

export function evicts(finding: Finding): boolean {
  return finding.response !== 'cordon-for-diagnostics';
}
