import { STATES } from '../../src/core/model/states.js';
import type { MachineView } from '../../src/core/model/views.js';

/** A Healthy machine is not always well: it may have a verdict that nothing acts on, or be out of sight. */
export const TONES = [...STATES, 'Faulty', 'Silent', 'Unwatched'] as const;
export type Tone = (typeof TONES)[number];

export function toneOf({ state, verdict, agent }: MachineView): Tone {
  if (state !== 'Healthy') return state;
  if (verdict) return 'Faulty';
  if (agent === 'silent') return 'Silent';
  return agent === 'up' ? 'Healthy' : 'Unwatched';
}

export const MEANINGS: Record<Tone, string> = {
  Healthy: 'In service',
  Held: 'Faulty, but the floor keeps it in service',
  Derated: 'Faulty, and in service with less work',
  Cordoned: 'Gets no new work',
  Draining: 'Its jobs are leaving',
  Remediating: 'A repair step is running',
  Validating: 'The burn-in is running',
  Quarantined: 'Out of service until a person acts',
  Retired: "Out of the fleet's totals",
  Faulty: 'Has a verdict, and is still in service',
  Silent: 'Its agent does not answer',
  Unwatched: 'No agent is running on it',
};
