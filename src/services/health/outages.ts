import type { Outage } from '../../core/model/counts.js';
import type { Domain } from '../../core/model/fleet.js';
import { LIMITS } from '../../core/model/limits.js';
import type { Seconds } from '../../core/model/time.js';
import { outageAt } from '../../core/model/outage.js';
import type { HealthContext } from './context.js';

/** The domain's blamed outage at that time; with `shadow`, the one that a rule in shadow would have blamed. */
export function outageOf({ ledger, config }: HealthContext, domain: Domain, at: Seconds, shadow = false) {
  return outageAt(ledger.facts.domain.get(domain.key) ?? [], at, shadow, config.rules);
}

/** The outages that explain trouble on a machine at that time. */
export function outagesOver(context: HealthContext, machine: string, at: Seconds, shadow = false): Outage[] {
  const domains = context.fleet.machines.get(machine)?.domains ?? [];
  return domains.flatMap((domain) => outageOf(context, domain, at, shadow) ?? []);
}

export function changeOutage({ ledger }: HealthContext, key: string, outage: Outage, change: Partial<Outage>): void {
  const outages = ledger.facts.domain.get(key) ?? [];
  ledger.facts.domain.set(key, outages.with(outages.indexOf(outage), { ...outage, ...change }));
}

export function blameDomain(
  { ledger }: HealthContext,
  domain: Domain,
  outage: Outage,
  reason: string,
  now: Seconds,
): void {
  const { key, kind, name } = domain;
  ledger.facts.domain.set(key, [...(ledger.facts.domain.get(key) ?? []), outage].slice(-LIMITS.spansKept));
  ledger.log(
    outage.shadow
      ? { at: now, type: 'would', rule: 'domain', kind, name, reason: `would blame ${kind} ${name}: ${reason}` }
      : { at: now, type: 'blame', kind, name, reason },
  );
}
