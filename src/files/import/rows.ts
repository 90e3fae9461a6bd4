/** Joins the steps from bytes to rows: gunzip, decode the text, detect the format, and parse. */

import { checkChoice } from '../../core/input/bad-input.js';
import { Columns } from './columns.js';
import { CsvRows } from './csv-rows.js';
import type { Escapes } from './escaped-records.js';
import type { Row, RowReader } from './fields.js';
import { JsonRows } from './json-rows.js';
import { valueEnds } from './json-text.js';
import { badFile, MAX_ROW_CHARS } from './problems.js';
import { checkEncoding, type Encoding, TextReader } from './text.js';
import { unpack } from './unpack.js';

export type Format = 'csv' | 'json-lines' | 'json-array';

/** The options that change how a file is split into rows. */
export interface ReadOptions {
  /** A WHATWG label. Without one, the file is UTF-8, or what its byte-order mark says. */
  encoding?: string | undefined;
  /** Whether a backslash in CSV starts an escape, as in a database's text dump. Without it, a doubt refuses the file. */
  escapes?: Escapes | undefined;
  /** `NAME=USE` for each column that is to be read otherwise than its name says. */
  column?: readonly string[] | undefined;
}

const HEAD_CHARS = 16 * 1024;

/** One reading of a file, from bytes to rows. The content decides the format: the file's name plays no part. */
export class Reading {
  format: Format = 'csv';
  readonly columns: Columns;
  private readonly escapes: Escapes | undefined;
  private readonly text: TextReader;
  private reader: RowReader | null = null;

  constructor({ encoding, escapes, column }: ReadOptions) {
    this.text = new TextReader(encoding === undefined ? undefined : checkEncoding(encoding));
    this.escapes =
      escapes === undefined ? undefined : checkChoice<Escapes>(escapes, '--escapes', ['backslash', 'none']);
    this.columns = new Columns(column);
  }

  get encoding(): Encoding {
    return this.text.encoding;
  }

  /** Yields the rows of each piece of the input, even if there are none, so that the caller can stop at any time. */
  async *rows(bytes: AsyncIterable<Buffer>): AsyncGenerator<Row[]> {
    let head = '';
    for await (const piece of this.text.read(unpack(bytes))) {
      if (this.reader) {
        yield this.reader.push(piece, false);
        continue;
      }
      head += piece;
      if (head.trimStart().length < HEAD_CHARS && head.length < MAX_ROW_CHARS) continue;
      this.reader = this.readerFor(head.trimStart());
      yield this.reader.push(head, false);
      head = '';
    }
    this.reader ??= this.readerFor(head.trimStart());
    yield this.reader.push(head, true);
  }

  private readerFor(start: string): RowReader {
    if (start === '') throw badFile('the file is empty. Check the export or the command that made it.');
    if (start.slice(0, 4).includes('\0')) {
      throw badFile(
        'the file starts with NUL characters. If it is text, give --encoding utf-16le or utf-16be, or save it as UTF-8.',
      );
    }
    if (start.startsWith('BEGIN:VCALENDAR')) {
      throw badFile('the file is iCalendar, which import does not read. Export the calendar as CSV.');
    }
    // A title such as "[Draft] Reminders" does not make a file JSON.
    if (/^\[\s*(?:[[\]{"]|$)/.test(start)) {
      this.format = 'json-array';
      return new JsonRows('array', this.columns);
    }
    if (/^(?:(?:```|\/\/|#|\/\*).*[\r\n]\s*)+(?:\[\s*)?\{\s*"/.test(start)) {
      throw badFile('the JSON has a comment or a code fence above it, which JSON does not allow. Remove it.');
    }
    if (start[0] !== '{') return new CsvRows(this.columns, this.escapes);
    this.format = 'json-lines';
    // A first line that is merely broken is followed by another object, and must not swallow it.
    const [first = '', second = ''] = start.split(/[\r\n]+/, 2);
    const goesOn = valueEnds(first)(0) < 0 && /^\s*"/.test(second);
    return new JsonRows(goesOn ? 'objects' : 'lines', this.columns);
  }
}
