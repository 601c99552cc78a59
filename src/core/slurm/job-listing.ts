import { Failure } from '../model/errors.js';
import { expandNames } from '../model/names.js';
import type { Seconds } from '../model/time.js';
import { gpusIn } from './node-listing.js';

const COLUMNS = [
  ...['JobID', 'HetJobID', 'State', 'UserName', 'NodeList', 'Requeue', 'BatchFlag', 'RestartCnt'],
  ...['StartTime', 'EndTime', 'tres-per-node', 'tres-alloc', 'Comment', 'Name'],
];
const ENDED = /^(COMPLETED|CANCELLED|FAILED|TIMEOUT|NODE_FAIL|PREEMPTED|BOOT_FAIL|DEADLINE|OUT_OF_MEMORY|REVOKED)$/;
const QUEUED = /^(PENDING|REQUEUED|REQUEUE_HOLD|REQUEUE_FED|RESV_DEL_HOLD|SPECIAL_EXIT)$/;

export interface SlurmJob {
  /** The parts of a heterogeneous job share their leader's. */
  id: string;
  /** What its processes have in `SLURM_JOB_ID`. */
  ownId: number;
  state: string;
  /** It holds its nodes, as a job in a state that is not known is taken to. */
  present: boolean;
  user: string;
  name: string;
  comment: string;
  nodes: string[];
  requeueable: boolean;
  restarts: number;
  startedAt: Seconds;
  endedAt: Seconds;
  /** On each of its nodes, on average. 0 where Slurm does not say. */
  gpus: number;
}

/** Users write names and comments, line breaks and all, so each cell ends with a `mark` that they cannot know. */
export const jobFormat = (mark: string): string => COLUMNS.map((column) => `${column}:${mark}`).join(',');

/** Reads what `squeue` prints for `jobFormat`, with times in Unix seconds. */
export function parseJobs(output: string, mark: string): SlurmJob[] {
  const cells = output.split(mark);
  if (cells.pop()?.trim() !== '' || cells.length % COLUMNS.length !== 0) throw unreadable();
  return Array.from({ length: cells.length / COLUMNS.length }, (_, row) =>
    parseRow(cells.slice(row * COLUMNS.length, (row + 1) * COLUMNS.length)),
  );
}

const unreadable = () => new Failure('what squeue printed is not a list of jobs');

function parseRow(cells: string[]): SlurmJob {
  const [id = '', leader = '', state = '', user = '', nodeList = '', requeue, batch, restarts, ...rest] = cells;
  const [start, end, perNode = '', allocated = '', comment = '', name = ''] = rest;
  if (!/^\n?\d+$/.test(id)) throw unreadable();
  const present = !ENDED.test(state) && !QUEUED.test(state);
  const nodes = (present || state === 'FAILED') && /^\w/.test(nodeList) ? expandNames(nodeList) : [];
  const allGpus = Number(/(?:^|,)gres\/gpu=(\d+)/.exec(allocated)?.[1] ?? 0);
  const allNodes = Number(/(?:^|,)node=(\d+)/.exec(allocated)?.[1] ?? 1);
  return {
    id: /^[1-9]\d*$/.test(leader) ? leader : id.trim(),
    ownId: Number(id),
    state,
    present,
    user,
    name,
    comment,
    nodes,
    requeueable: requeue === '1' && Number(batch) > 0,
    restarts: Number(restarts),
    startedAt: Number(start),
    endedAt: Number(end),
    gpus: gpusIn(perNode).gpus || allGpus / allNodes,
  };
}
