// Import needs what CSV libraries give only slowly or not at all: each record's own text, and a way to go on after a
// malformed record. With csv-parse, an import is a third slower (bench/libraries.js). The tests compare the two.

export interface CsvRecord {
  cells: string[];
  /** Where the record's text ends, and where the next record starts. Equal if no line break follows. */
  end: number;
  next: number;
  /** Whether a quoted cell is followed by more text, as in `"a"b`. */
  strayQuote: boolean;
  /** The indexes of the empty cells that a dump wrote as null. */
  nulls?: number[];
}

const QUOTE = 0x22;
const SPACE = 0x20;
const LF = 0x0a;
const CR = 0x0d;

/**
 * Reads the record that starts at `start`: RFC 4180, with any line ending and with spaces allowed around cells.
 * Returns null if the text ends first. With `last`, that happens only inside quotes.
 */
export function readRecord(text: string, start: number, delimiter: string, last: boolean): CsvRecord | null {
  const separator = delimiter.charCodeAt(0);
  const cells: string[] = [];
  let strayQuote = false;
  for (let at = start; ; at++) {
    while (at < text.length && text.charCodeAt(at) === SPACE) at++;
    let quoted: string | null = null;
    if (at < text.length && text.charCodeAt(at) === QUOTE) {
      const close = closingQuote(text, at + 1);
      if (close < 0) return null;
      quoted = text.slice(at + 1, close).replaceAll('""', '"');
      at = close + 1;
    }
    const from = at;
    let code = 0;
    for (; at < text.length; at++) {
      code = text.charCodeAt(at);
      if (code === separator || code === LF || code === CR) break;
    }
    const bare = text.slice(from, at).trim();
    if (quoted !== null && bare !== '') strayQuote = true;
    cells.push(quoted ?? bare);
    if (at === text.length) return last ? { cells, end: at, next: at, strayQuote } : null;
    if (code === separator) continue;
    if (code === CR && at + 1 === text.length && !last) return null;
    return { cells, end: at, next: code === CR && text[at + 1] === '\n' ? at + 2 : at + 1, strayQuote };
  }
}

function closingQuote(text: string, from: number): number {
  let at = text.indexOf('"', from);
  while (at >= 0 && text[at + 1] === '"') at = text.indexOf('"', at + 2);
  return at;
}
