import type { Seconds } from '../model/time.js';
import type { MachineView } from '../model/views.js';

const AGENT_NOTES = { up: [], none: ['no agent has joined'], silent: ['silent'], stopped: ['its agent was stopped'] };

/** All that is unusual about a machine, in one line. */
export function notesOn(machine: MachineView, formatTime: (at: Seconds) => string): string {
  const { verdict, waiting, agent, problem, maintenanceUntil } = machine;
  return [
    ...(verdict ? [verdict.reason] : []),
    ...(waiting ? [waiting.reason] : []),
    ...(waiting?.for === 'machine' || waiting?.for === 'task' ? [] : AGENT_NOTES[agent]),
    ...(problem === undefined ? [] : [problem]),
    ...(maintenanceUntil === undefined ? [] : [`under maintenance until ${formatTime(maintenanceUntil)}`]),
  ].join('; ');
}
