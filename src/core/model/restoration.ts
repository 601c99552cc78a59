import { Failure } from './errors.js';
import { Ledger, WHOLE_FLEET, type Changes, type Fact } from './ledger.js';
import { formatDuration, MINUTE, type Seconds } from './time.js';

/** The machine that made the backup may be this far ahead of the one that restores it. */
const CLOCKS_DIFFER_BY: Seconds = MINUTE;

/** What a backup's facts need before a server may act on them: the fleet has moved on since. */
export function restoration(stored: Fact[], madeAt: Seconds, now: Seconds): Changes {
  if (now < madeAt - CLOCKS_DIFFER_BY) {
    throw new Failure(
      `by this machine's clock the backup will be made in ${formatDuration(Math.round(madeAt - now))}, so old epochs could be handed out again: set the clock`,
    );
  }
  const ledger = new Ledger(stored);
  const { pause, epoch, rendezvous, tenants } = ledger.facts;
  const by = 'restore';
  const reason = `the store is from a backup of ${new Date(Math.floor(madeAt) * 1000).toISOString().replace('.000', '')}`;
  pause.set(WHOLE_FLEET, { ...pause.get(WHOLE_FLEET), at: now, by, reason });
  ledger.log({ at: now, type: 'act', act: 'pause', by, reason: `pause by ${by}: ${reason}` });

  // Epochs rise with the clock, or, if a wrong clock once put them ahead of it, by less than one a millisecond.
  const last = Math.max(epoch.get(WHOLE_FLEET) ?? 0, madeAt * 1000);
  epoch.set(WHOLE_FLEET, Math.ceil(last + Math.max(0, now - madeAt) * 1000));
  // A stored round would order its old epoch. Launchers that still run will join again.
  for (const table of [rendezvous, tenants]) for (const [key] of [...table.entries()]) table.set(key, undefined);
  return ledger.takeChanges();
}
