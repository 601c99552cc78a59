// Makes an archive of the built package, its dependencies and the Node that runs this, for machines that have no Node.
// Usage: node scripts/bundle.js [FOLDER]
import { execFileSync } from 'node:child_process';
import {
  copyFileSync,
  existsSync,
  mkdirSync,
  mkdtempSync,
  realpathSync,
  rmSync,
  symlinkSync,
  writeFileSync,
} from 'node:fs';
import { tmpdir } from 'node:os';
import { dirname, join, resolve } from 'node:path';
import { fileURLToPath } from 'node:url';

const LAUNCHER = `#!/bin/sh
home=$(dirname "$(readlink -f "$0")")/..
exec "$home/node/node" "$home/node/fleethealth" "$@"
`;

const root = fileURLToPath(new URL('..', import.meta.url));
const run = (cwd, program, ...args) =>
  execFileSync(program, args, { cwd, encoding: 'utf8', stdio: ['ignore', 'pipe', 2] });

const node = realpathSync(process.execPath);
// Where the archives of nodejs.org have it, and where packages do.
const licence = ['LICENSE', 'share/doc/node/LICENSE', 'share/doc/nodejs/LICENSE']
  .map((path) => join(dirname(node), '..', path))
  .find(existsSync);
if (process.config.variables.node_shared || process.config.variables.node_shared_openssl) {
  console.error('This Node needs libraries of this system. Run this with a build from nodejs.org.');
  process.exit(1);
}

const staging = mkdtempSync(join(tmpdir(), 'fleethealth-bundle-'));
try {
  const home = join(staging, 'fleethealth');
  const packing = run(root, 'npm', 'pack', '--json', '--ignore-scripts', '--pack-destination', staging);
  const [{ filename, version }] = JSON.parse(packing);
  for (const folder of ['bin', 'node']) mkdirSync(join(home, folder), { recursive: true });
  run(home, 'tar', '-xzf', join(staging, filename), '--strip-components=1');
  copyFileSync(join(root, 'package-lock.json'), join(home, 'package-lock.json'));
  run(home, 'npm', 'ci', '--omit=dev', '--ignore-scripts', '--prefer-offline', '--no-audit', `--prefix=${home}`);

  copyFileSync(node, join(home, 'node/node'));
  if (licence) copyFileSync(licence, join(home, 'node/LICENSE'));
  else console.error(`Node's licence is not beside ${node}: add it before you pass the archive on.`);
  // Started by this name, as npm's link starts it, it suggests commands that need no `node` on the PATH.
  symlinkSync('../dist/cli/main.js', join(home, 'node/fleethealth'));
  writeFileSync(join(home, 'bin/fleethealth'), LAUNCHER, { mode: 0o755 });

  const archive = resolve(process.argv[2] ?? root, `fleethealth-${version}-${process.platform}-${process.arch}.tar.gz`);
  run(staging, 'tar', '--owner=0', '--group=0', '--mode=a+rX,go-w', '-czf', archive, 'fleethealth');
  console.log(archive);
} finally {
  rmSync(staging, { recursive: true, force: true });
}
