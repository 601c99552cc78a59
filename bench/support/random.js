import { createHash } from 'node:crypto';

/** A stream of random numbers that follows from its names alone, so that a benchmark can be run again. */
export function randomOf(...names) {
  let block = Buffer.from(names.join('/'));
  let used = Infinity;
  const uniform = () => {
    if (used >= 32) [block, used] = [createHash('sha256').update(block).digest(), 0];
    return block.readUInt32LE((used += 4) - 4) / 2 ** 32;
  };
  return {
    uniform,
    chance: (share) => uniform() < share,
    below: (count) => Math.floor(uniform() * count),
    exponential: (mean) => -mean * Math.log(1 - uniform()),
  };
}
