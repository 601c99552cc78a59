import { readNodes, slurmCommands } from '../../adapters/slurm/commands.js';
import { JobView } from '../../adapters/slurm/job-view.js';
import { fail, ok, warn, type Checkup } from '../../core/doctor/checkup.js';
import { briefNames } from '../../core/model/names.js';
import type { SlurmSettings } from '../../core/model/slurm-settings.js';
import { counted } from '../../core/model/words.js';
import { cordonOn } from '../../core/slurm/node-state.js';

/** It only reads, so it cannot tell whether the server may drain a node. */
export async function checkSlurm({ partitions = [] }: SlurmSettings): Promise<Checkup[]> {
  const run = slurmCommands();
  const nodes = [...(await readNodes(run)).values()];
  await new JobView(run).read(0);
  const empty = partitions.filter((name) => !nodes.some((node) => node.partitions.includes(name)));
  const strange = nodes.filter((node) => cordonOn(node).by === 'unknown').map(({ name }) => name);
  return [
    ok(`it lists ${counted(nodes.length, 'node')}`),
    ...empty.map((name) => fail(`no node is in a partition "${name}": correct slurm.partitions`)),
    ...(strange.length > 0 ? [warn(`the state of ${briefNames(strange)} is not understood, so it is left alone`)] : []),
  ];
}
