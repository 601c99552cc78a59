import { execFileSync, spawn } from 'node:child_process';
import { once } from 'node:events';
import { readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, onTestFinished, test } from 'vitest';
import { parse } from 'yaml';
import { startFleet } from '../support/fleet.js';
import { eventually, freeAddress, scratch } from '../support/processes.js';
import { startReceiver } from '../support/receiver.js';

const shipped = (name) => readFileSync(`deploy/prometheus/${name}`, 'utf8');

async function daemon(program, address, args) {
  const child = spawn(program, [`--web.listen-address=${address}`, ...args], { stdio: 'ignore' });
  const closed = once(child, 'close');
  const kill = async () => void (child.kill('SIGKILL'), await closed);
  onTestFinished(kill);
  await eventually(async () => expect((await fetch(`http://${address}/-/ready`)).status).toBe(200));
  return kill;
}

test('the shipped rules pass their tests', () => {
  const output = execFileSync('promtool', ['test', 'rules', 'test/real/prometheus-rules.test.yaml']);
  expect(String(output)).toContain('SUCCESS');
});

test("Prometheus scrapes it; Alertmanager brings it dcgm-exporter's fault, and takes its page", async () => {
  const folder = scratch();
  const file = (name, content) => (writeFileSync(join(folder, name), content), join(folder, name));
  const [prometheus, alertmanager] = [await freeAddress(), await freeAddress()];
  const [people, exporter] = [await startReceiver(), await startReceiver()];
  let xid = 0;
  exporter.answer = () =>
    ['Hostname="m1.example.org",UUID="A",pci_bus_id="00000000:3B:00.0"', 'hostname="stranger",UUID="B"']
      .map((labels) => `DCGM_FI_DEV_GPU_TEMP{${labels}} 40\nDCGM_FI_DEV_XID_ERRORS{${labels}} ${xid}\n`)
      .join('');

  const fleet = await startFleet(
    {
      fleet: [{ name: 'm[1-2]' }],
      governor: { floor: '100%' },
      alerts: { receivers: { oncall: { alertmanager: `http://${alertmanager}` } } },
      sources: { alertmanager: { alerts: { DcgmXid: 'by-xid' } } },
    },
    { flags: ['--tls'] },
  );
  const tokenFile = async (role) =>
    file(role, (await fleet.cli('token', 'create', '--role', role, '--owner', 'monitoring')).stdout);
  const place = (text) =>
    text
      .replace('control-1:7410', new URL(fleet.url).host)
      .replace('localhost:9093', alertmanager)
      .replace('/etc/prometheus/fleethealth-ca.pem', join(fleet.dataDir, 'ca.pem'));

  // The shipped configs, with this test's addresses and with short times.
  const routing = parse(place(shipped('alertmanager.yaml')));
  for (const route of [routing.route, ...routing.route.routes]) {
    Object.assign(route, { group_wait: '0s', group_interval: '1s', repeat_interval: '1s' });
  }
  routing.receivers[0].webhook_configs = [{ url: people.url }];
  routing.receivers[1].webhook_configs[0].http_config.authorization.credentials_file = await tokenFile('source');
  const startAlertmanager = () =>
    daemon('prometheus-alertmanager', alertmanager, [
      `--config.file=${file('alertmanager.yaml', JSON.stringify(routing))}`,
      `--storage.path=${join(folder, 'alerts')}`,
      '--cluster.listen-address=',
    ]);
  const killAlertmanager = await startAlertmanager();

  const scraping = parse(place(shipped('prometheus.yaml')));
  scraping.global = { scrape_interval: '500ms', evaluation_interval: '500ms' };
  scraping.scrape_configs[0].authorization.credentials_file = await tokenFile('viewer');
  scraping.scrape_configs.push({ job_name: 'dcgm', static_configs: [{ targets: [new URL(exporter.url).host] }] });
  file('fleethealth.rules.yaml', shipped('fleethealth.rules.yaml').replace('for: 2m', 'for: 1s'));
  file('dcgm.rules.yaml', shipped('dcgm.rules.yaml').replaceAll('offset 10m', 'offset 8s'));
  await daemon('prometheus', prometheus, [
    `--config.file=${file('prometheus.yaml', JSON.stringify(scraping))}`,
    `--storage.tsdb.path=${join(folder, 'series')}`,
  ]);
  const query = async (expr) => {
    const answer = await (await fetch(`http://${prometheus}/api/v1/query?query=${encodeURIComponent(expr)}`)).json();
    expect(answer.status, expr).toBe('success');
    return answer.data.result.map(({ value }) => Number(value[1]));
  };
  const told = (alertname) =>
    people.bodies.flatMap(({ alerts }) => alerts.filter(({ labels }) => labels.alertname === alertname));

  await eventually(async () => expect(await query('DCGM_FI_DEV_GPU_TEMP offset 8s')).toHaveLength(2));
  xid = 79;
  await fleet.reaches('m1', 'Held');
  await eventually(() =>
    expect(told('FleethealthPage')[0]).toMatchObject({
      status: 'firing',
      labels: { name: 'floor', severity: 'critical' },
      annotations: { description: expect.stringContaining('m1') },
    }),
  );
  await eventually(() => expect(told('FleethealthWarning')[0].labels).toMatchObject({ name: 'held', machine: 'm1' }));

  // Each repeat leaves out the stranger again, and is no new signal.
  const strangers = 'fleethealth_ignored_alerts_total{reason="unknown-machine"} >= 2';
  await eventually(async () => expect(await query(strangers)).toHaveLength(1));
  expect(await fleet.signals()).toMatchObject([{ machine: 'm1', class: 'off-bus', xid: 79, pci: '0000:3b:00' }]);
  expect((await fleet.status()).warnings).toEqual([expect.stringContaining('stranger, which is not in the fleet')]);
  await eventually(async () => expect(await query('fleethealth_machines{state="Held"}')).toEqual([1]));

  execFileSync('promtool', ['check', 'metrics'], { input: await (await fleet.request('/metrics')).text() });
  const { panels } = JSON.parse(readFileSync('deploy/grafana/fleethealth.json', 'utf8'));
  for (const { expr } of panels.flatMap(({ targets }) => targets)) {
    const values = await query(expr.replaceAll('$job', 'fleethealth'));
    expect(values.length > 0 && values.every(Number.isFinite), expr).toBe(true);
  }
  const named = new Set(shipped('fleethealth.rules.yaml').match(/fleethealth_\w+/g));
  for (const name of named) expect(await query(name), name).not.toEqual([]);

  // An Alertmanager that has forgotten the page hears it again, and then its end.
  await killAlertmanager();
  await fleet.killServer();
  people.bodies.length = 0;
  await startAlertmanager();
  await eventually(async () => expect(await query('ALERTS{alertname="FleethealthDown"}')).toEqual([1]));
  await fleet.startServer();
  await eventually(() => expect(told('FleethealthPage').at(-1).status).toBe('firing'));
  await fleet.post('/v1/acts/clear', { machines: ['m1'] });
  await eventually(() => expect(told('FleethealthPage').at(-1).status).toBe('resolved'));
  expect(await fleet.signals()).toHaveLength(1);

  expect((await fleet.cli('test-alerts')).code).toBe(0);
  const tests = () => told('FleethealthPage').filter(({ labels }) => labels.name === 'test');
  await eventually(() => expect(tests()[0].status).toBe('firing'));
});
