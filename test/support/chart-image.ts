import { execFile } from 'node:child_process';
import { chmodSync, existsSync, mkdirSync, readFileSync, rmSync, symlinkSync } from 'node:fs';
import { join } from 'node:path';
import { promisify } from 'node:util';

export const IMAGE = { repository: 'rig.invalid/fleethealth', tag: '1' };

/** What the chart and the agent use of the Dockerfile's Debian. */
const PROGRAMS = ['sh', 'env', 'sed', 'tail', 'cat', 'find', 'test', 'nsenter'];

const exec = async (program, ...args) => (await promisify(execFile)(program, args, { maxBuffer: 2 ** 26 })).stdout;

/** Builds what the Dockerfile does: the files of `npm pack` and the locked dependencies, on this machine's Node. */
export async function buildChartImage(cluster) {
  const root = join(cluster.folder, 'image');
  const home = join(root, 'opt/fleethealth');
  for (const folder of [home, join(root, 'usr/local/bin'), join(root, 'bin'), join(root, 'usr/bin')]) {
    mkdirSync(folder, { recursive: true });
  }
  const [{ filename }] = JSON.parse(
    await exec('npm', 'pack', '--json', '--ignore-scripts', '--pack-destination', root),
  );
  await exec('tar', '-xzf', join(root, filename), '-C', home, '--strip-components=1');
  rmSync(join(root, filename));
  chmodSync(join(home, 'dist/cli/main.js'), 0o755);
  symlinkSync('/opt/fleethealth/dist/cli/main.js', join(root, 'usr/local/bin/fleethealth'));

  const { packages } = JSON.parse(readFileSync('package-lock.json', 'utf8'));
  const isOutermost = (path) => path.lastIndexOf('node_modules/') === 0;
  const needed = Object.keys(packages).filter((path) => isOutermost(path) && !packages[path].dev && existsSync(path));
  await exec('cp', '-R', '--parents', ...needed, home);

  const programs = PROGRAMS.map((name) => [`/usr/bin/${name}`, name === 'sh' ? 'bin/sh' : `usr/bin/${name}`]);
  for (const [from, to] of [...programs, [process.execPath, 'usr/local/bin/node']]) {
    await exec('cp', '-L', from, join(root, to));
    await exec('cp', '-L', '--parents', ...(await exec('ldd', from)).match(/\/\S+/g), root);
  }
  await cluster.buildImage('fleethealth', root, ['--config.user', '1000:1000', '--config.entrypoint', 'fleethealth']);
  rmSync(root, { recursive: true });
}
