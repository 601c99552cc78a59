import { LIMITS } from '../model/limits.js';
import type { NodeCordon, NodeState } from '../model/node.js';
import type { SlurmNode } from './node-listing.js';

const PREFIX = 'fleethealth:';
const ID = / \[id ([^\s\]]+)\]/;

const BASES = ['IDLE', 'ALLOCATED', 'MIXED', 'DOWN', 'ERROR', 'UNKNOWN'];
const REBOOTING = 'Slurm is rebooting it';
const UPKEEP = new Map([
  ['MAINTENANCE', 'it is in a maintenance reservation'],
  ['REBOOT_ISSUED', REBOOTING],
  ['REBOOT_REQUESTED', 'Slurm has been asked to reboot it'],
  ['POWERED_DOWN', "Slurm's power saving has turned it off"],
  ['POWERING_DOWN', "Slurm's power saving is turning it off"],
  ['POWER_DOWN', "Slurm's power saving is about to turn it off"],
  ['POWER_DRAIN', "Slurm's power saving is about to turn it off"],
  ['POWERING_UP', "Slurm's power saving is turning it on"],
  ['POWER_UP', "Slurm's power saving is about to turn it on"],
]);
const FLAGS = [
  ...UPKEEP.keys(),
  ...['DRAIN', 'FAIL', 'INVALID_REG', 'NOT_RESPONDING', 'COMPLETING', 'RESERVED', 'PLANNED', 'BLOCKED'],
  ...['CLOUD', 'DYNAMIC_FUTURE', 'DYNAMIC_NORM', 'PERFCTRS'],
];

/** What Slurm itself says of a broken machine. A failed Prolog is not among them: a burn-in says nothing of its cause. */
const SLURMS_OWN =
  /^(Not responding|Node unexpectedly rebooted|ResumeTimeout reached|Kill task failed( \(.*\))?|gres\/gpu count .*)$/;

/** `check --slurm` has no id to give. */
export function drainReason(reason: string, id?: string): string {
  const text = reason.replace(/[^ -~]+|["[\]]/g, ' ').slice(0, LIMITS.slurmReasonLength);
  return `${PREFIX} ${text.trim()}${id === undefined ? '' : ` [id ${id}]`}`;
}

const has = ({ flags }: SlurmNode, ...any: string[]) => any.some((flag) => flags.includes(flag));

export const isBusy = (node: SlurmNode): boolean =>
  node.base === 'ALLOCATED' || node.base === 'MIXED' || has(node, 'COMPLETING');

/** Why it could not take work if it were resumed. */
export function whyUnfit(node: SlurmNode): string | undefined {
  if (has(node, 'INVALID_REG')) return 'Slurm finds less on it than slurm.conf says';
  return has(node, 'NOT_RESPONDING') ? 'its slurmd does not answer' : undefined;
}

/** It takes no work, for whoever's reason. */
export const isClosed = (node: SlurmNode) =>
  node.base === 'DOWN' || node.base === 'ERROR' || has(node, 'DRAIN', 'FAIL', 'INVALID_REG');

/** What the last look found. */
type Before = Pick<NodeState, 'cordon' | 'upkeep'>;

/** Slurm undrains a node after `scontrol reboot ASAP`, and as it powers one down. A cloud node is then a new machine. */
function wasUndrainedBySlurm(node: SlurmNode, before?: Before): boolean {
  const isOff = has(node, 'POWERING_DOWN', 'POWERED_DOWN') && !has(node, 'CLOUD');
  return before?.cordon.by === 'us' && (before.upkeep === REBOOTING || isOff);
}

/** What Slurm itself does to our drain is no person's word, and ends no repair. */
export function cordonOn(node: SlurmNode, before?: Before): NodeCordon {
  const { base, flags, reason, reasonAt } = node;
  if (!BASES.includes(base) || flags.some((flag) => !FLAGS.includes(flag))) return { by: 'unknown' };
  // With an id that is no repair's, the drain is placed again.
  if (!isClosed(node)) return wasUndrainedBySlurm(node, before) ? { by: 'lifted', id: 'by-slurm' } : { by: 'nobody' };
  if (reason?.startsWith(PREFIX)) {
    const text = reason.slice(PREFIX.length);
    const id = ID.exec(text)?.[1] ?? `check-${reasonAt ?? 0}`;
    return { by: has(node, 'DRAIN') ? 'us' : 'lifted', id, reason: text.split(ID, 1)[0]?.trim() };
  }
  const isSlurms = reason?.split(' : ').every((part) => SLURMS_OWN.test(part)) ?? !has(node, 'DRAIN', 'FAIL');
  if (!isSlurms) return { by: 'other' };
  return before?.cordon.by === 'us' && has(node, 'DRAIN') ? before.cordon : { by: 'nobody' };
}

/** Nothing for a node that is no machine: a placeholder, or a cloud node without an instance. */
export function nodeState(
  node: SlurmNode,
  { link, partitions, before }: { link?: string; partitions?: string[]; before?: Before },
): NodeState | undefined {
  if (node.base === 'FUTURE' || has(node, 'EXTERNAL') || (has(node, 'CLOUD') && has(node, 'POWERED_DOWN'))) return;
  const pool = (partitions ?? node.partitions).find((name) => node.partitions.includes(name));
  if (partitions && pool === undefined) return;
  const cordon = cordonOn(node, before);
  const upkeep = [...UPKEEP].find(([flag]) => has(node, flag))?.[1];
  const { gpus, model, instance } = node;
  return {
    traits: { gpus, ...(model && { model }), ...(pool && { pool }), ...(link && { link }) },
    cordon,
    heard: node.base !== 'UNKNOWN' && !has(node, 'NOT_RESPONDING', 'POWERED_DOWN'),
    ...(cordon.by === 'nobody' && isClosed(node) && { down: true }),
    ...(upkeep && { upkeep }),
    ...(instance && { instance }),
  };
}
