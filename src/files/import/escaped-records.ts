/** Reads the text that databases dump with backslash escapes: Postgres's COPY, `mariadb -B` and INTO OUTFILE. */

import type { CsvRecord } from './csv-records.js';

export type Escapes = 'backslash' | 'none';

/** The cell that stands for SQL's null. */
export const NULL_CELL = '\\N';

const ESCAPED: Readonly<Record<string, string>> = {
  0: '\0',
  b: '\b',
  f: '\f',
  n: '\n',
  r: '\r',
  t: '\t',
  v: '\v',
  Z: '\x1a',
};

/** As `readRecord`. Unless `quotes` is set, a quote is text like any other. */
export function readEscapedRecord(
  text: string,
  start: number,
  { delimiter, quotes }: { delimiter: string; quotes: boolean },
  last: boolean,
): CsvRecord | null {
  const cells: string[] = [];
  const nulls: number[] = [];
  let strayQuote = false;
  for (let at = start; ; at++) {
    let quoted: string | null = null;
    if (quotes && text[at] === '"') {
      const close = firstUnescaped(text, at + 1, '"');
      if (close === text.length) return null;
      quoted = text.slice(at + 1, close);
      at = close + 1;
    }
    const end = firstUnescaped(text, at, `${delimiter}\r\n`);
    const bare = text.slice(at, end);
    if (quoted !== null && bare.trim() !== '') strayQuote = true;
    if ((quoted ?? bare) === NULL_CELL) nulls.push(cells.push('') - 1);
    else cells.push((quoted ?? bare).replace(/\\(.)/gs, (_, letter) => ESCAPED[letter] ?? letter));
    at = end;
    if (text[at] === delimiter) continue;
    if (!last && (at === text.length || (text[at] === '\r' && at + 1 === text.length))) return null;
    const next = text.startsWith('\r\n', at) ? at + 2 : Math.min(at + 1, text.length);
    return { cells, nulls, end, next, strayQuote };
  }
}

function firstUnescaped(text: string, from: number, characters: string): number {
  let at = from;
  while (at < text.length && !characters.includes(text.charAt(at))) at += text[at] === '\\' ? 2 : 1;
  return Math.min(at, text.length);
}
