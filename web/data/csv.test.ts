import { parse } from 'csv-parse/sync';
import { expect, test } from 'vitest';
import { csvOf } from './csv.js';

test.each(['=1+1', '+1', '-1', '@SUM(A1)', '  =1', '\t=1', '\r=1', '\uff1d1', '"=1"'])('%j is no formula', (text) => {
  expect(parse(csvOf([[text]]))[0][0]).toMatch(/^'/);
});

test('nor is what follows a semicolon, where some locales split', () => {
  expect(csvOf([['a;=1;b']])).toBe("a;'=1;b\r\n");
});

test('other cells come back as they were', () => {
  expect(parse(csvOf([['gpu-1', 'a "b", c', -3, undefined]]))).toEqual([['gpu-1', 'a "b", c', '-3', '']]);
});
