import { DescribeInstancesCommand, EC2Client, RunInstancesCommand } from '@aws-sdk/client-ec2';
import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { expect } from 'vitest';
import { installed } from './components.js';
import { eventually } from './processes.js';

/** Leads the AWS SDK to that endpoint, and to nothing else. */
export const ec2Environment = (endpoint) => ({
  AWS_ENDPOINT_URL: endpoint,
  AWS_ENDPOINT_URL_EC2: endpoint,
  AWS_IGNORE_CONFIGURED_ENDPOINT_URLS: 'false',
  AWS_REGION: 'us-east-1',
  AWS_ACCESS_KEY_ID: 'dummy',
  AWS_SECRET_ACCESS_KEY: 'dummy',
  AWS_PROFILE: '',
  AWS_EC2_METADATA_DISABLED: 'true',
  AWS_CONFIG_FILE: '/dev/null',
  AWS_SHARED_CREDENTIALS_FILE: '/dev/null',
  AWS_SDK_JS_NODE_VERSION_SUPPORT_WARNING_DISABLED: 'true',
});

/** moto's EC2 on a free loopback port. The caller ends it with `stop()`. */
export async function startMoto() {
  const env = { MOTO_EC2_LOAD_DEFAULT_AMIS: 'false', AWS_EC2_METADATA_DISABLED: 'true' };
  const child = spawn(installed('ec2', 'moto_server'), ['-H', '127.0.0.1', '-p', '0'], {
    env,
    stdio: ['ignore', 'ignore', 'pipe'],
  });
  const closed = once(child, 'close');
  let said = '';
  child.stderr.on('data', (text) => (said = (said + text).slice(0, 10_000)));
  const stop = async () => {
    child.kill('SIGKILL');
    await closed;
  };
  const address = /http:\/\/127\.0\.0\.1:\d+/;
  await eventually(() => expect(said).toMatch(address)).catch((error) => stop().then(() => Promise.reject(error)));

  const [endpoint] = address.exec(said);
  process.env.AWS_SDK_JS_NODE_VERSION_SUPPORT_WARNING_DISABLED = 'true';
  const credentials = { accessKeyId: 'dummy', secretAccessKey: 'dummy' };
  const client = new EC2Client({ endpoint, credentials, region: 'us-east-1', defaultsMode: 'standard' });
  return {
    client,
    stop,
    env: ec2Environment(endpoint),
    /** Gives the id of a new instance with these tags. */
    async launch(tags, more = {}) {
      const Tags = Object.entries(tags).map(([Key, Value]) => ({ Key, Value }));
      const request = {
        ImageId: 'ami-12345678',
        MinCount: 1,
        MaxCount: 1,
        TagSpecifications: [{ ResourceType: 'instance', Tags }],
      };
      return (await client.send(new RunInstancesCommand({ ...request, ...more }))).Instances[0].InstanceId;
    },
    async state(id) {
      const { Reservations } = await client.send(new DescribeInstancesCommand({ InstanceIds: [id] }));
      return Reservations[0].Instances[0].State.Name;
    },
  };
}
