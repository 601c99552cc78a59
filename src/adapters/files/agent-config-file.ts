import { agentConfigSchema, type AgentConfig } from '../../core/agent/config.js';
import type { OwnPatterns } from '../../core/detect/record-reader.js';
import { readYamlFile } from './yaml-file.js';

export type AgentSettings = Omit<AgentConfig, 'patterns'> & { patterns?: OwnPatterns };

/** The engine for patterns is loaded only where there are some. */
export async function readAgentConfig(path: string): Promise<AgentSettings> {
  const { patterns, ...config } = readYamlFile(path, agentConfigSchema);
  if (!patterns?.length) return config;
  const { compilePatterns } = await import('../../core/detect/own-patterns.js');
  return { ...config, patterns: compilePatterns(patterns, path) };
}
