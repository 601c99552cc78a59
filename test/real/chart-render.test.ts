import { execFile } from 'node:child_process';
import { readFileSync } from 'node:fs';
import { promisify } from 'node:util';
import { expect, test } from 'vitest';
import { parse, parseAllDocuments } from 'yaml';
import { agentConfigSchema } from '../../src/core/agent/config.js';
import { configFileSchema } from '../../src/core/model/config.js';
import { installed } from '../support/components.js';

const CHART = 'deploy/helm/fleethealth';

async function render(...settings) {
  const flags = ['image.repository=example.com/fleethealth', ...settings].flatMap((setting) => ['--set', setting]);
  const args = ['template', 'fh', CHART, '--kube-version', '1.34.0', ...flags];
  const { stdout } = await promisify(execFile)(installed('helm', 'helm'), args);
  return parseAllDocuments(stdout).flatMap((document) => document.toJS() ?? []);
}
const find = (objects, kind, name) => objects.find((it) => it.kind === kind && it.metadata.name === `fh-${name}`);
const configOf = (objects, name) => parse(find(objects, 'ConfigMap', name).data[`${name}.yaml`]);

test('every render is the same, and by default nothing can be disrupted', async () => {
  const objects = await render();
  expect(await render()).toEqual(objects);
  expect(configFileSchema.parse(configOf(objects, 'server'))).toMatchObject({
    mode: 'observe',
    scheduler: 'kubernetes',
  });
  const { actions, kubernetes } = agentConfigSchema.parse(configOf(objects, 'agent'));
  expect([Object.keys(actions), kubernetes.devicePlugin]).toEqual([['burn-in'], false]);
  expect(find(objects, 'ClusterRole', 'server').rules.flatMap(({ verbs }) => verbs)).not.toContain('patch');
});

test('the nodes are shown no Secret, and the agents have no role', async () => {
  const objects = await render('existingSecret=own', 'config.mode=act');
  expect(JSON.stringify(find(objects, 'DaemonSet', 'agent'))).not.toMatch(/secret/i);
  expect(new Set(objects.flatMap(({ subjects = [] }) => subjects.map(({ name }) => name)))).toEqual(
    new Set(['fh-server']),
  );
});

test('only a change that the server cannot reload restarts it', async () => {
  const podWith = async (...settings) => find(await render(...settings), 'Deployment', 'server').spec.template;
  expect(await podWith('config.budget=3')).toEqual(await podWith());
  expect(await podWith('config.kubernetes.selector=pool')).not.toEqual(await podWith());
});

test('a default can be taken away, and "off" stays a word', async () => {
  const config = configOf(await render('config.governor=null', 'config.rules.job=off'), 'server');
  expect(config).toEqual({ mode: 'observe', scheduler: 'kubernetes', rules: { job: 'off' } });
});

test.each([
  ['image.repository=', 'set image.repository'],
  ['server.replicas=2', 'two servers need PostgreSQL'],
  ['config.store=postgres://db/fleet', 'put the address in a Secret'],
  ['config.mode=acting', '/config/mode'],
  ['agent.devicePlugin=true', 'devicePlugin'],
  ['agent.config.actions.reboot=reboot', '/agent/config/actions/reboot'],
])('%s is refused', async (setting, message) => {
  await expect(render(setting)).rejects.toMatchObject({ stderr: expect.stringContaining(message) });
});

test("the chart's versions are the package's", () => {
  const { version } = JSON.parse(readFileSync('package.json', 'utf8'));
  expect(parse(readFileSync(`${CHART}/Chart.yaml`, 'utf8'))).toMatchObject({ version, appVersion: version });
});
