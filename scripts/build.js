// Builds dist/, first installing if a package is missing, as in a fresh clone or an install from a git URL.
// Arguments go to tsc. Someone who only installs or starts it need not wait for the types to be checked.
import { spawnSync } from 'node:child_process';
import { chmodSync, existsSync, readFileSync, rmSync } from 'node:fs';
import { fileURLToPath } from 'node:url';

process.chdir(fileURLToPath(new URL('..', import.meta.url)));

function run(command, args) {
  const { status, error } = spawnSync(command, args, { stdio: ['ignore', 2, 2] });
  if (error) console.error(`Could not run ${command}: ${error.message}`);
  if (status !== 0) process.exit(status ?? 1);
}

const { dependencies, devDependencies } = JSON.parse(readFileSync('package.json', 'utf8'));
if (Object.keys({ ...dependencies, ...devDependencies }).some((name) => !existsSync(`node_modules/${name}`))) {
  // The flags undo what an outer `npm install --global` or `npm pack --dry-run` passes down in the environment.
  const local = ['--global=false', '--location=project', '--dry-run=false', `--prefix=${process.cwd()}`];
  run('npm', ['ci', '--include=dev', '--ignore-scripts', ...local]);
}
rmSync('dist', { recursive: true, force: true });
run(process.execPath, ['node_modules/typescript/bin/tsc', ...process.argv.slice(2)]);
if (!process.argv.includes('--noCheck')) run(process.execPath, ['node_modules/typescript/bin/tsc', '-p', 'web']);
run(process.execPath, ['node_modules/vite/bin/vite.js', 'build', 'web']);
chmodSync('dist/cli/main.js', 0o755);
