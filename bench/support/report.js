export const count = (number) => number.toLocaleString('en-US');
export const inSeconds = (seconds) => `${seconds.toFixed(2)} s`;
export const inMiB = (mebibytes) => `${mebibytes.toFixed(0)} MiB`;
export const percent = (share, digits = 0) => `${(100 * share).toFixed(digits)}%`;

export const quantile = (values, share) => values.toSorted((a, b) => a - b)[Math.ceil(share * values.length) - 1];

/** As Markdown, for the docs. */
export function printTable([head, ...rows]) {
  const rule = head.map((_, column) => (column === 0 ? '---' : '--:'));
  console.log(`${[head, rule, ...rows].map((cells) => `| ${cells.join(' | ')} |`).join('\n')}\n`);
}

export function printTarget(target, holds) {
  console.log(`${holds ? 'holds ' : 'MISSED'}  ${target}`);
}
