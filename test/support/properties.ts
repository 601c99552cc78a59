import fc from 'fast-check';

/** Random text seldom gets past a parser's first step, so this is made of the pieces that it looks for. */
export const textOf = (...pieces) =>
  fc
    .array(
      fc.oneof(fc.constantFrom(...pieces, ' ', '\n', '0', '12', ':', ','), fc.string({ unit: 'binary', maxLength: 2 })),
      { maxLength: 30, size: 'max' },
    )
    .map((chosen) => chosen.join(''));

export const holds = (...given) => fc.assert(fc.property(...given), { numRuns: 500 });
