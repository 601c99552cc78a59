import { readFile } from 'node:fs/promises';
import { join } from 'node:path';
import { LIMITS } from '../../core/model/limits.js';
import type { JobIdentity } from '../../ports/agent.js';

const DEADLINE_MS = 300;
const MOST_HUNG = 1;

/** The job that the variables of a process name. */
export function jobInEnvironment(environ: string): JobIdentity | undefined {
  const variables = environ.split('\0');
  const value = (name: string) => variables.find((pair) => pair.startsWith(`${name}=`))?.slice(name.length + 1);
  const own = value('FLEETHEALTH_JOB');
  const slurmName = value('SLURM_JOB_NAME');
  const ownedBy = (user: string, name?: string) => name && [value(user), name].filter(Boolean).join('/');
  const job = ownedBy('FLEETHEALTH_USER', own) || ownedBy('SLURM_JOB_USER', slurmName);
  if (!job) return undefined;
  const machines = (own && value('GROUP_WORLD_SIZE')) || (value('SLURM_JOB_NUM_NODES') ?? '');
  const slurmJob = value('SLURM_JOB_ID') ?? '';
  return {
    job: job.slice(0, LIMITS.nameLength),
    ...(/^[1-9]\d{0,6}$/.test(machines) && { jobMachines: +machines }),
    ...(/^[1-9]\d{0,9}$/.test(slurmJob) && { slurmJob: +slurmJob }),
  };
}

/**
 * Makes a reader of a process's job. Reading the environment of a process that is stuck in a driver can hang, so a read
 * has a deadline, and hung reads do not pile up.
 */
export function jobReader(proc: string): (pid: number) => Promise<JobIdentity | undefined> {
  const hung = new Set<number>();
  return (pid) =>
    new Promise((resolve) => {
      if (hung.has(pid) || hung.size > MOST_HUNG) {
        resolve(undefined);
        return;
      }
      const deadline = setTimeout(() => {
        hung.add(pid);
        resolve(undefined);
      }, DEADLINE_MS);
      void readFile(join(proc, `${pid}/environ`), 'utf8')
        .then(jobInEnvironment, () => undefined)
        .then((job) => {
          clearTimeout(deadline);
          hung.delete(pid);
          resolve(job);
        });
    });
}
