import { once } from 'node:events';
import { createServer } from 'node:http';
import { createServer as createSecureServer } from 'node:https';
import { text } from 'node:stream/consumers';
import { onTestFinished } from 'vitest';

/**
 * An HTTP server on loopback that keeps the requests it accepts. Set `status`, or `hangs`, to make it fail.
 * With `tls`, a key and a certificate, it speaks HTTPS.
 */
export async function startReceiver(onFinished = onTestFinished, tls = undefined) {
  const receiver = { url: '', status: 200, hangs: false, headers: {}, answer: () => '', requests: [], bodies: [] };
  const server = (tls ? createSecureServer : createServer)({ ...tls }, async (request, response) => {
    const body = await text(request);
    if (receiver.hangs) return;
    if (receiver.status === 200 && body !== '') {
      receiver.requests.push(request);
      receiver.bodies.push(JSON.parse(body));
    }
    response.writeHead(receiver.status, receiver.headers).end(receiver.answer(request));
  });
  await once(server.listen(0, '127.0.0.1'), 'listening');
  onFinished(() => void server.close().closeAllConnections());
  receiver.url = `${tls ? 'https' : 'http'}://127.0.0.1:${server.address().port}`;
  return receiver;
}
