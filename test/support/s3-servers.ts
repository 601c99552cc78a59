import { CreateBucketCommand, GetObjectCommand, S3Client } from '@aws-sdk/client-s3';
import { execFile, spawn } from 'node:child_process';
import { once } from 'node:events';
import { mkdtempSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { promisify } from 'node:util';
import { installed } from './components.js';
import { eventually, freeAddress } from './processes.js';

/** Dummies, in the form that Garage demands. */
const KEY = `GK${'0'.repeat(24)}`;
const SECRET = '0'.repeat(64);

/** Runs `program` in `folder` until `stop`. `env` leads the AWS SDK to it, and to nothing else. */
function serve(program, args, { folder, address, env = {} }) {
  const child = spawn(installed('s3', program), args, { cwd: folder, env: { HOME: folder, ...env }, stdio: 'ignore' });
  const closed = once(child, 'close');
  const endpoint = `http://${address}`;
  const credentials = { accessKeyId: KEY, secretAccessKey: SECRET };
  process.env.AWS_SDK_JS_NODE_VERSION_SUPPORT_WARNING_DISABLED = 'true';
  const client = new S3Client({ endpoint, credentials, region: 'us-east-1', forcePathStyle: true });
  return {
    client,
    env: {
      AWS_ENDPOINT_URL: endpoint,
      AWS_ENDPOINT_URL_S3: endpoint,
      AWS_ACCESS_KEY_ID: KEY,
      AWS_SECRET_ACCESS_KEY: SECRET,
      AWS_EC2_METADATA_DISABLED: 'true',
      AWS_CONFIG_FILE: '/dev/null',
      AWS_SHARED_CREDENTIALS_FILE: '/dev/null',
    },
    async read(url) {
      const { host, pathname } = new URL(url);
      const { Body } = await client.send(new GetObjectCommand({ Bucket: host, Key: pathname.slice(1) }));
      return Body.transformToString();
    },
    async stop() {
      client.destroy();
      child.kill('SIGKILL');
      await closed;
      rmSync(folder, { recursive: true, force: true });
    },
  };
}

/** Gives the server once `setUp` has made its bucket, "checkpoints". */
async function whenReady(server, setUp) {
  try {
    await setUp();
    return server;
  } catch (error) {
    await server.stop();
    throw error;
  }
}

const newFolder = () => mkdtempSync(join(tmpdir(), 'fleethealth-test-'));

export async function startMinio() {
  const address = await freeAddress();
  const env = { MINIO_ROOT_USER: KEY, MINIO_ROOT_PASSWORD: SECRET, MINIO_BROWSER: 'off', MINIO_UPDATE: 'off' };
  const server = serve('minio', ['server', '--quiet', '--address', address, 'data'], {
    folder: newFolder(),
    address,
    env,
  });
  return whenReady(server, () =>
    eventually(() => server.client.send(new CreateBucketCommand({ Bucket: 'checkpoints' }))),
  );
}

export async function startGarage() {
  const [folder, address, rpc] = [newFolder(), await freeAddress(), await freeAddress()];
  const config = `metadata_dir = "meta"
    data_dir = "data"
    db_engine = "sqlite"
    replication_factor = 1
    rpc_bind_addr = "${rpc}"
    rpc_public_addr = "${rpc}"
    rpc_secret = "${SECRET}"
    [s3_api]
    s3_region = "us-east-1"
    api_bind_addr = "${address}"`;
  writeFileSync(join(folder, 'garage.toml'), config);
  const server = serve('garage', ['-c', 'garage.toml', 'server'], { folder, address });
  const garage = async (line) =>
    (await promisify(execFile)(installed('s3', 'garage'), ['-c', 'garage.toml', ...line.split(' ')], { cwd: folder }))
      .stdout;
  return whenReady(server, async () => {
    await eventually(() => garage('status'));
    const [node] = (await garage('node id --quiet')).split('@');
    await garage(`layout assign --zone here --capacity 1G ${node}`);
    await garage('layout apply --version 1');
    await garage(`key import --yes ${KEY} ${SECRET}`);
    await garage('bucket create checkpoints');
    await garage(`bucket allow --read --write checkpoints --key ${KEY}`);
  });
}
