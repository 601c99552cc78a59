import type { Labels } from '../../core/model/label-selector.js';

// NVIDIA's GPU Operator runs each of its DaemonSets where a label of the Node is "true".

const DEPLOY = 'nvidia.com/gpu.deploy.';

/** The parts that keep a GPU open, so that it cannot be reset. */
const HOLDERS = ['device-plugin', 'gpu-feature-discovery', 'dcgm', 'dcgm-exporter', 'nvsm'].map(
  (part) => DEPLOY + part,
);

/** Only "true" is replaced by this, so the label itself says how to restore it. */
export const PAUSED = 'paused-for-fleethealth';

/** In these states of an upgrade the operator does nothing to the Node. */
const AT_REST = ['', 'upgrade-done', 'upgrade-required', 'upgrade-failed'];

export const holdersThatAre = (value: string, labels: Labels): string[] =>
  HOLDERS.filter((label) => labels[label] === value);

export function upkeepOf(labels: Labels): string | undefined {
  const upgrading =
    !AT_REST.includes(labels['nvidia.com/gpu-driver-upgrade-state'] ?? '') ||
    HOLDERS.some((label) => labels[label]?.includes('paused-for-driver-upgrade'));
  if (upgrading) return 'the GPU Operator is upgrading its driver';
  const isReshaping = ['pending', 'rebooting'].includes(labels['nvidia.com/mig.config.state'] ?? '');
  return isReshaping ? 'the GPU Operator is changing its MIG layout' : undefined;
}
