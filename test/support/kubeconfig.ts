import { writeFileSync } from 'node:fs';
import { join } from 'node:path';

/** Writes a kubeconfig in two files, and gives the environment that names them after one that is missing. */
export function writeKubeconfig(folder, cluster, user) {
  const entries = { clusters: [{ name: 'c', cluster }], users: [{ name: 'u', user }] };
  writeFileSync(join(folder, 'entries'), JSON.stringify(entries));
  writeFileSync(join(folder, 'context'), 'current-context: x\ncontexts: [{name: x, context: {cluster: c, user: u}}]');
  return { KUBECONFIG: ['missing', 'context', 'entries'].map((name) => join(folder, name)).join(':') };
}
