import { homedir } from 'node:os';
import { join } from 'node:path';

/** A program that a script in test/real/components installs outside the checkout. */
export const installed = (component, program) =>
  join(process.env.XDG_CACHE_HOME || join(homedir(), '.cache'), 'fleethealth-test', component, 'bin', program);
