import type { Command } from 'commander';
import { existsSync, statSync } from 'node:fs';
import { resolve } from 'node:path';
import { ServerFolder } from '../adapters/files/server-folder.js';
import { readYamlFile } from '../adapters/files/yaml-file.js';
import { isBackup } from '../adapters/sql/backup-mark.js';
import { giveToOwnerOf, restoreToPostgres, restoreToSqlite, writeBackup } from '../adapters/sql/backup.js';
import { connectSqlite, lockFile } from '../adapters/sql/sqlite.js';
import { configFileSchema } from '../core/model/config.js';
import { Failure, InputError, messageOf } from '../core/model/errors.js';
import { defaultDataDir } from './arguments.js';
import { printJson, printLine } from './output.js';
import { namedPostgres } from './store-location.js';

interface Options {
  config?: string;
  dataDir: string;
  json?: boolean;
}

/** Defines both `backup` and `restore`. */
export function define(command: Command): void {
  const isBackingUp = command.name() === 'backup';
  command
    .argument('<file>', isBackingUp ? 'where to write it; an earlier backup there is replaced' : 'what "backup" wrote')
    .option('--config <file>', "the server's config, if that names the store (or set FLEETHEALTH_DATABASE)")
    .option('--data-dir <folder>', "the server's data folder", defaultDataDir('server'))
    .option('--json', 'print JSON')
    .action((file: string, options: Options) => (isBackingUp ? backUp : restore)(resolve(file), options));
}

async function locate({ config, dataDir }: Options) {
  const folder = new ServerFolder(dataDir);
  const configured = config === undefined ? undefined : readYamlFile(config, configFileSchema).store;
  const postgres = await namedPostgres(configured, folder);
  return { folder, postgres, store: postgres?.name ?? resolve(folder.file('fleethealth.db')) };
}

async function backUp(file: string, options: Options): Promise<void> {
  const { postgres, store } = await locate(options);
  if (existsSync(file) && (file === store || !statSync(file).isFile() || !isBackup(file))) {
    throw new InputError(`${file} exists, and is not an earlier backup: name a new file`);
  }
  if (!postgres && !existsSync(store)) {
    throw new InputError(`there is no store at ${store}: name the server's --data-dir, or its --config`);
  }
  await explained(`cannot back up ${store} to ${file}`, async () => {
    const source = postgres?.store ?? connectSqlite(store);
    await writeBackup(source, file).finally(() => source.db.destroy());
  });
  const bytes = statSync(file).size;
  if (options.json) printJson({ store, file, bytes });
  else printLine(`Wrote ${file} (${(bytes / 2 ** 20).toFixed(1)} MiB) from ${store}.`);
  console.error("The first tokens and the certificate are not in it: keep a copy of the data folder's other files.");
}

async function restore(file: string, options: Options): Promise<void> {
  const { folder, postgres, store } = await locate(options);
  await explained(`cannot restore ${file} to ${store}`, async () => {
    if (postgres) {
      await postgres
        .open()
        .then(() => restoreToPostgres(file, postgres.store))
        .finally(() => postgres.close());
      return;
    }
    folder.create();
    const lock = lockFile(folder.file('lock'));
    if (!lock) throw new Failure(`a server is using ${folder.path}: stop it first`);
    giveToOwnerOf(folder.path, folder.file('lock'));
    await restoreToSqlite(file, store).finally(() => lock.release());
  });
  if (options.json) printJson({ store, file, paused: true });
  else printLine(`Restored to ${store}, paused. Start the server, read "status", then "fleethealth resume".`);
  console.error('Tokens that were revoked since the backup work again: read "fleethealth token list".');
}

async function explained(what: string, work: () => Promise<void>): Promise<void> {
  try {
    await work();
  } catch (error) {
    throw new (error instanceof InputError ? InputError : Failure)(`${what}: ${messageOf(error)}`);
  }
}
