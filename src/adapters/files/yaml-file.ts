import { isMap, isNode, isScalar, LineCounter, parseDocument, type Document } from 'yaml';
import type * as z from 'zod';
import { InputError, messageOf } from '../../core/model/errors.js';
import { check, describeMistake } from '../../core/model/validation.js';
import { readTextFile } from './text-file.js';

const MISTAKES_SHOWN = 10;

/** Reads a YAML or JSON file. Throws an `InputError` that gives the line and the cure of each mistake. */
export function readYamlFile<T>(path: string, schema: z.ZodType<T>): T {
  return parseYaml(readTextFile(path), path, schema);
}

export function parseYaml<T>(written: string, path: string, schema: z.ZodType<T>): T {
  const lineCounter = new LineCounter();
  // Text that is pasted from a web page brings no-break spaces, which YAML takes for letters.
  const text = written.replace(/\r\n?/g, '\n').replaceAll('\u00a0', ' ');
  const document = parseDocument(text, { lineCounter, prettyErrors: false, merge: true });
  const place = (offset: number) => `${path}:${lineCounter.linePos(offset).line}`;

  const [syntax] = document.errors;
  if (syntax) {
    const hint = /flow-seq|flow sequence/i.test(syntax.message)
      ? ' (put a name with a range in quotes: "gpu[1-8]")'
      : '';
    throw new InputError(`${place(syntax.pos[0])}: not valid YAML or JSON: ${syntax.message}${hint}`);
  }

  const checked = check(schema, contentOf(document, path));
  if (!checked.mistakes) return checked.value;
  const lines = checked.mistakes
    .slice(0, MISTAKES_SHOWN)
    .map((mistake) => `${place(offsetOf(document, mistake.path))}: ${describeMistake(mistake, 'the file')}`);
  if (checked.mistakes.length > lines.length) lines.push(`and ${checked.mistakes.length - lines.length} more`);
  throw new InputError(lines.join('\n'));
}

function contentOf(document: Document, path: string): unknown {
  try {
    return document.toJS() ?? {};
  } catch (error) {
    throw new InputError(`${path}: not valid YAML or JSON: ${messageOf(error)}`);
  }
}

/** Where the key at `path` is written, or else the nearest thing that holds it. */
function offsetOf(document: Document, path: PropertyKey[]): number {
  for (let depth = path.length; depth > 0; depth--) {
    const parent: unknown = document.getIn(path.slice(0, depth - 1), true);
    const node: unknown = isMap(parent)
      ? parent.items.find(({ key }) => isScalar(key) && String(key.value) === path[depth - 1])?.key
      : document.getIn(path.slice(0, depth), true);
    if (isNode(node) && node.range) return node.range[0];
  }
  return 0;
}
