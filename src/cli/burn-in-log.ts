import { existsSync } from 'node:fs';
import { KMSG, kmsgReader, openKmsg } from '../adapters/linux/kmsg.js';
import { LogFileReader } from '../adapters/linux/log-file.js';
import { InputError, messageOf } from '../core/model/errors.js';
import type { Watch } from '../services/burn-in/contract.js';
import { watchLog } from '../services/burn-in/watches.js';

/** A log that the user names must be readable. Without one, a user who may not read the kernel's is told so. */
export function kernelLogWatch(path: string | undefined): Watch {
  if (path !== undefined && !existsSync(path)) throw new InputError(`cannot read ${path}: there is no such file`);
  if (path !== undefined && path !== KMSG) return watchLog(new LogFileReader(path));
  try {
    return watchLog(kmsgReader(openKmsg(KMSG), 'this boot'));
  } catch (error) {
    if (path !== undefined) throw error;
    return () => () => ({ problems: [], notes: [`hardware signals were not watched: ${messageOf(error)}`] });
  }
}
