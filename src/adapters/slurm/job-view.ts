import { randomBytes } from 'node:crypto';
import { setTimeout as sleep } from 'node:timers/promises';
import type { Seconds } from '../../core/model/time.js';
import { jobFormat, parseJobs, type SlurmJob } from '../../core/slurm/job-listing.js';
import type { RunSlurm } from './commands.js';

export interface Queue {
  byId: Map<string, SlurmJob>;
  byNode: Map<string, SlurmJob[]>;
}

/** One `squeue` answers for all machines, and no two run at once. */
export class JobView {
  /** Without `askedAt`, it waits for its turn. */
  #latest: { askedAt?: Seconds; queue: Promise<Queue> } | undefined;

  constructor(private readonly run: RunSlurm) {}

  /** A listing that was asked for at most `age` ago, or its failure. */
  read(age: Seconds): Promise<Queue> {
    const before = this.#latest;
    if (before && (before.askedAt ?? Infinity) > performance.now() / 1000 - age) return before.queue;
    const list = async () => {
      await Promise.allSettled([before?.queue, sleep(0)]);
      latest.askedAt = performance.now() / 1000;
      return this.#list();
    };
    const latest: { askedAt?: Seconds; queue: Promise<Queue> } = { queue: list() };
    this.#latest = latest;
    return latest.queue;
  }

  async #list(): Promise<Queue> {
    const mark = `|${randomBytes(8).toString('hex')}|`;
    const args = ['--all', '--local', '--noheader', '--states=all', `--Format=${jobFormat(mark)}`];
    const queue: Queue = { byId: new Map(), byNode: new Map() };
    for (const job of parseJobs(await this.run('squeue', args), mark)) {
      queue.byId.set(job.id, job);
      for (const node of job.nodes) queue.byNode.set(node, [...(queue.byNode.get(node) ?? []), job]);
    }
    return queue;
  }
}
