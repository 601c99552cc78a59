import { sql } from 'kysely';
import {
  chmodSync,
  closeSync,
  copyFileSync,
  existsSync,
  fsyncSync,
  lchownSync,
  mkdtempSync,
  openSync,
  renameSync,
  rmSync,
  statSync,
} from 'node:fs';
import { tmpdir } from 'node:os';
import { dirname, join } from 'node:path';
import { codeOf, Failure, InputError, messageOf } from '../../core/model/errors.js';
import { isBackup, markAsBackup } from './backup-mark.js';
import { copyStore } from './copy.js';
import { FORMAT, formatOf, migrate, type Database } from './schema.js';
import { lockTerm } from './sql-store.js';
import { connectSqlite, openSqlite, setLogAside } from './sqlite.js';

/** Writes the store to one SQLite file, whichever database it is in. It changes nothing there, and needs no server. */
export async function writeBackup(source: Database, path: string): Promise<void> {
  const format = await formatOf(source);
  if (format === 0) throw new InputError('there is no store in it: no server has run on it yet');
  if (source.dialect === 'postgres' && format < FORMAT) {
    throw new Failure(`it has the older format ${format}: back it up with the release that runs on it`);
  }
  const at = Date.now() / 1000;
  await withDraft(dirname(path), async (draft) => {
    if (source.dialect === 'sqlite') await sql`vacuum into ${draft}`.execute(source.db);
    const copy = connectSqlite(draft);
    try {
      if (source.dialect === 'postgres') {
        await migrate(copy);
        await copy.db.transaction().execute((db) => copyStore(source, { ...copy, db }));
      }
      await markAsBackup(copy, at);
    } finally {
      await copy.db.destroy();
    }
    putInPlace(draft, path);
  });
}

/** The caller holds the folder's lock. */
export async function restoreToSqlite(backup: string, path: string): Promise<void> {
  if (existsSync(path)) {
    throw new Failure(`there is a store at ${path}: move it away, with its -wal file, if it is to be replaced`);
  }
  await withDraft(dirname(path), async (draft) => {
    await (await openCopy(backup, draft)).close();
    giveToOwnerOf(dirname(path), draft);
    setLogAside(path);
    putInPlace(draft, path);
  });
}

/** The server's user, whose folder this is, must be able to write what root has made in it. */
export function giveToOwnerOf(folder: string, file: string): void {
  const { uid, gid } = statSync(folder);
  if (process.getuid?.() === 0) lchownSync(file, uid, gid);
}

/** All or nothing. */
export async function restoreToPostgres(backup: string, target: Database): Promise<void> {
  await withDraft(tmpdir(), async (draft) => {
    const source = await openCopy(backup, draft);
    try {
      await target.db.transaction().execute(async (db) => {
        if ((await lockTerm({ ...target, db })) !== 0) {
          throw new Failure(
            'that database holds a store already: stop its servers, and restore into a new, empty database',
          );
        }
        await copyStore(source, { ...target, db });
      });
    } finally {
      await source.close();
    }
  });
}

/** Opening it migrates and pauses it, so the backup itself is never opened. */
async function openCopy(backup: string, draft: string) {
  if (!existsSync(backup)) throw new InputError(`there is no file ${backup}`);
  if (!isBackup(backup)) throw new InputError(`${backup} is not a backup: name a file that "fleethealth backup" wrote`);
  copyFileSync(backup, draft);
  chmodSync(draft, 0o600);
  return openSqlite(draft).catch((error: unknown) => {
    throw new Failure(messageOf(error).replace(`the store ${draft}`, backup));
  });
}

async function withDraft(parent: string, use: (draft: string) => Promise<void>): Promise<void> {
  let folder: string;
  try {
    folder = mkdtempSync(join(parent, '.fleethealth-'));
  } catch (error) {
    throw new InputError(`cannot write in the folder ${parent} (${codeOf(error) ?? messageOf(error)})`);
  }
  try {
    await use(join(folder, 'draft.db'));
  } finally {
    rmSync(folder, { recursive: true, force: true });
  }
}

function putInPlace(draft: string, path: string): void {
  chmodSync(draft, 0o600);
  flush(draft);
  renameSync(draft, path);
  flush(dirname(path));
}

function flush(path: string): void {
  const file = openSync(path, 'r');
  try {
    fsyncSync(file);
  } finally {
    closeSync(file);
  }
}
