import type { Rules } from './config.js';
import type { Outage } from './counts.js';
import { MINUTE, type Seconds } from './time.js';

/** A domain's blame ends after this long with no shared flap or silence. */
export const CALM: Seconds = MINUTE;

export function outageEnd({ to = Infinity }: Outage): Seconds {
  return to + CALM;
}

/** The blamed outage that explains what happened at `at`. A report may lead the first known sign by one window. */
export function outageAt(outages: readonly Outage[], at: Seconds, shadow: boolean, rules: Rules): Outage | undefined {
  return outages.find(
    (outage) =>
      (outage.shadow ?? false) === shadow && at >= outage.from - rules.domain.within && at < outageEnd(outage),
  );
}
