import { expect, onTestFinished, test, vi } from 'vitest';
import { nodeProver } from './token-review.js';

const TOKEN = 'eyJhbGc.eyJzdWI.c2ln';
const user = {
  username: 'system:serviceaccount:health:agent',
  extra: { 'authentication.kubernetes.io/node-name': ['gpu-1'] },
};
const GOOD = { authenticated: true, audiences: ['fleethealth'], user };

function prover(status) {
  const call = vi.fn(async () => ({ status }));
  return { call, prove: nodeProver({ call }, { namespace: 'health', name: 'agent' }) };
}

test.each([
  [GOOD, 'gpu-1'],
  [{ ...GOOD, authenticated: false }, undefined],
  [{ ...GOOD, audiences: undefined }, undefined],
  [{ ...GOOD, user: { ...user, username: 'system:serviceaccount:other:agent' } }, undefined],
])('the review %j proves %s', async (status, node) => {
  expect(await prover(status).prove(TOKEN)).toBe(node);
});

test('a review is kept for a while, and a token of our own is not sent at all', async () => {
  vi.useFakeTimers({ toFake: ['performance'] });
  onTestFinished(() => void vi.useRealTimers());
  const { call, prove } = prover(GOOD);
  expect(await Promise.all([TOKEN, TOKEN, 'fh_mistyped'].map(prove))).toEqual(['gpu-1', 'gpu-1', undefined]);
  expect(call).toHaveBeenCalledTimes(1);
  vi.advanceTimersByTime(11_000);
  call.mockRejectedValue(new Error('no answer'));
  await expect(prove(TOKEN)).rejects.toThrow('no answer');
});
