import type { ServerFolder } from '../adapters/files/server-folder.js';

const THE_TOKEN = '"$FLEETHEALTH_JOIN_TOKEN"';

/** The command that joins a machine. It lacks the token, so it may be logged. */
export function joinCommand(url: string, pin: string | undefined): string {
  const pinned = pin === undefined ? '' : ` FLEETHEALTH_PIN=${pin}`;
  return `sudo FLEETHEALTH_JOIN_TOKEN=${THE_TOKEN}${pinned} fleethealth agent --server ${quoted(url)}`;
}

/** With the token, if the folder has it. */
export function withJoinToken(command: string, folder: ServerFolder): string {
  const token = folder.read('join-token');
  return token === undefined ? command : command.replace(THE_TOKEN, () => quoted(token));
}

const quoted = (word: string) => (/^[\w+/=:.-]+$/.test(word) ? word : `'${word.replaceAll("'", `'\\''`)}'`);
