import { IN_SERVICE, type Checker } from './outside.js';
import { personEndedIt } from './people.js';

/** When the hardware of a machine in service fails, the machine has a verdict as soon as its agent has got through. */
export const faultsCount: Checker = (outside) => {
  const faults = new Map<string, { bootId: string; delivered?: boolean }>();
  return (seen) => {
    if (seen.saw === 'fault' && IN_SERVICE.includes(outside.machine(seen.machine).state)) {
      faults.set(seen.machine, { bootId: seen.bootId });
    }
    if (seen.saw === 'termination') faults.delete(seen.machine);
    if (seen.saw === 'commit') {
      for (const [name, fault] of faults) {
        fault.delivered ||= seen.reports.some(({ machine }) => machine === name);
        if (personEndedIt(outside, name)) faults.delete(name);
      }
    }
    if (seen.saw === 'decision' && seen.decision.machine !== undefined && faults.has(seen.decision.machine)) {
      const { decision } = seen;
      const { name, report } = outside.machine(seen.decision.machine);
      // An old fault may be dropped, with a word in the history, if its machine has rebooted since.
      const dropped = report?.bootId !== faults.get(name)?.bootId && decision.reason.includes('rebooted since');
      if (dropped || (decision.type === 'transition' && decision.to === 'Draining')) faults.delete(name);
    }

    if (seen.saw !== 'orders' || !faults.get(seen.machine)?.delivered) return undefined;
    faults.delete(seen.machine);
    return seen.orders.verdict === undefined ? `${seen.machine} has failed, but has no verdict` : undefined;
  };
};
