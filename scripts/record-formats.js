// Records what this release stores in test/fixtures/VERSION, for later releases to open. Build first.
import { startVitest } from 'vitest/node';
import config from '../vitest.config.js';

const { test: e2e } = config.test.projects.find(({ test }) => test.name === 'e2e');
await startVitest('test', [], { ...e2e, config: false, watch: false, include: ['test/support/record-formats.ts'] });
