// The least that a server for agents does in Node: TLS, JSON, held requests, and signals synced to disk. It checks
// no token and decides nothing. It logs each signal once that is on disk.
import { readFileSync } from 'node:fs';
import { open } from 'node:fs/promises';
import { createServer } from 'node:https';

const HEARTBEAT = 10;
const ANSWER = JSON.stringify({
  version: '1',
  heartbeat: HEARTBEAT,
  xids: {},
  orders: { mode: 'act', state: 'Healthy' },
});

const [port, cert, key, journalPath] = process.argv.slice(2);
const journal = await open(journalPath, 'as');

async function answer({ signals, knownVersion }, response) {
  if (signals.length > 0) {
    const lines = signals.map((signal) => `${JSON.stringify(signal)}\n`).join('');
    await journal.write(lines);
    process.stderr.write(lines);
  }
  if (signals.length > 0 || !knownVersion) return response.end(ANSWER);
  const timer = setTimeout(() => response.end(ANSWER), HEARTBEAT * 1000);
  response.on('close', () => clearTimeout(timer));
}

createServer({ cert: readFileSync(cert), key: readFileSync(key), keepAliveTimeout: 60_000 }, (request, response) => {
  const chunks = [];
  request.on('data', (chunk) => chunks.push(chunk));
  request.on('end', () => answer(JSON.parse(Buffer.concat(chunks.splice(0))), response));
}).listen({ host: '127.0.0.1', port: Number(port), backlog: 4096 }, () => console.error(`listening on ${port}`));
