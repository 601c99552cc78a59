import { spawn, spawnSync } from 'node:child_process';
import { createSocket } from 'node:dgram';
import { once } from 'node:events';
import { existsSync, mkdirSync, readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect } from 'vitest';
import { eventually, scratch } from './processes.js';

export const PASSWORD = 'hunter2-bmc';

/** The chassis is two files: `power`, and `switched`, which lists what was done to it. With `stuck`, it stays off. */
const CHASSIS = `#!/bin/sh
cd "$(dirname "$0")"
[ "$1" = get ] && { echo "power:$(cat power)"; exit; }
[ "$2" = power ] || exit 0
echo "$3" >>switched
[ -e stuck ] && [ "$3" = 1 ] || echo "$3" >power
`;

const lanConfig = (folder, port) => `name "bmc"
set_working_mc 0x20
  startlan 1
    addr 127.0.0.1 ${port}
    priv_limit admin
    allowed_auths_admin none md5 straight
    guid a123456789abcdefa123456789abcdef
  endlan
  chassis_control "${folder}/chassis"
  user 2 true "admin" "${PASSWORD}" admin 10 none md5 straight
`;

const COMMANDS = 'mc_setbmc 0x20\nmc_add 0x20 0 no-device-sdrs 0x23 9 8 0x9f 0x1291 0xf02\nmc_enable 0x20\n';

async function freeUdpPort() {
  const socket = createSocket('udp4').bind(0, '127.0.0.1');
  await once(socket, 'listening');
  const { port } = socket.address();
  socket.close();
  return port;
}

/** openipmi's simulated management controller on loopback. It switches a file, and no machine. */
export async function startBmc(onFinished) {
  const [folder, port] = [scratch(onFinished), await freeUdpPort()];
  const path = (name) => join(folder, name);
  writeFileSync(path('chassis'), CHASSIS, { mode: 0o755 });
  writeFileSync(path('power'), '1');
  writeFileSync(path('lan.conf'), lanConfig(folder, port));
  writeFileSync(path('commands'), COMMANDS);
  writeFileSync(path('password'), `${PASSWORD}\n`);
  mkdirSync(path('state'));
  const args = ['-c', path('lan.conf'), '-f', path('commands'), '-s', path('state'), '-n'];
  const sim = spawn('ipmi_sim', args, { stdio: 'ignore' });
  onFinished(() => void sim.kill('SIGKILL'));

  const ask = ['-I', 'lanplus', '-C', '3', '-H', '127.0.0.1', '-p', `${port}`, '-U', 'admin', '-f', path('password')];
  await eventually(() => expect(`${spawnSync('ipmitool', [...ask, 'power', 'status']).stdout}`).toContain('is on'));
  return {
    port,
    path,
    switched: () =>
      (existsSync(path('switched')) ? readFileSync(path('switched'), 'utf8') : '')
        .split('\n')
        .filter(Boolean)
        .map((to) => (to === '1' ? 'on' : 'off')),
  };
}
