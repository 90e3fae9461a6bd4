/** Turns CSV text into rows, a piece at a time. */

import { quote } from '../../core/input/bad-input.js';
import { unescapeFormula } from '../csv-cell.js';
import { type Columns, isField } from './columns.js';
import { type CsvHeader, findHeader } from './csv-header.js';
import { type CsvRecord, readRecord } from './csv-records.js';
import { noteIfSuspect } from './doubts.js';
import { type Escapes, NULL_CELL, readEscapedRecord } from './escaped-records.js';
import type { Row, RowReader } from './fields.js';
import { jsonFault } from './json-text.js';
import { badFile, countLineBreaks, MAX_ROW_CHARS, rowTooLong } from './problems.js';

const HEADER_SEARCH_CHARS = 64 * 1024;
const TOO_LONG_ADVICE = 'Look there for a quote that is never closed, or for missing line breaks.';

/** Reads CSV below a header. Without a payload column, the columns that import does not know become the payload. */
export class CsvRows implements RowReader {
  private header: CsvHeader | null = null;
  /** The columns of `Row.extras`, each with its name as a JSON key. */
  private readonly extras: { index: number; key: string }[] = [];
  private orderKey: { index: number; key: string; at: number } | undefined;
  private pending = '';
  private line = 1;

  constructor(
    private readonly columns: Columns,
    private readonly escapes: Escapes | undefined,
  ) {}

  push(piece: string, last: boolean): Row[] {
    const text = this.pending + piece;
    this.pending = text;
    let at = 0;
    if (!this.header) {
      if (text.length > MAX_ROW_CHARS && !/[\r\n]/.test(text)) throw rowTooLong(1, TOO_LONG_ADVICE);
      if (!last && (text.length < HEADER_SEARCH_CHARS || !/[\r\n]/.test(text))) return [];
      this.header = this.readHeader(text);
      at = this.header.next;
    }
    const rows: Row[] = [];
    while (at < text.length) {
      const record =
        this.escapes === 'backslash'
          ? readEscapedRecord(text, at, this.header, last)
          : readRecord(text, at, this.header.delimiter, last);
      if ((record?.end ?? text.length) - at > MAX_ROW_CHARS) throw rowTooLong(this.line, TOO_LONG_ADVICE);
      if (!record) break;
      const own = text.slice(at, record.end);
      if (!this.escapes && own.includes('\\') && looksEscaped(record, own, this.header)) throw this.escapesInDoubt();
      if (!isFiller(record.cells, this.header)) rows.push(this.toRow(record, own, this.header));
      this.line += 1 + countLineBreaks(own);
      at = record.next;
    }
    this.pending = text.slice(at);
    if (last && this.pending) {
      if (!this.escapes && this.pending.includes('\\"')) throw this.escapesInDoubt();
      throw badFile(`line ${this.line}: a quote is never closed. Close it, or check that the file is complete.`);
    }
    return rows;
  }

  private escapesInDoubt(): Error {
    return badFile(
      `line ${this.line}: the row has a backslash that may be an escape. Give --escapes backslash for the text of ` +
        "Postgres's COPY, MySQL or MariaDB, or --escapes none if a backslash stands for itself.",
    );
  }

  private readHeader(text: string): CsvHeader {
    const header = findHeader(text.slice(0, HEADER_SEARCH_CHARS), this.columns);
    for (const [index, name] of header.names.entries()) {
      if (header.exported && name === 'state') continue;
      const role = header.roles[index];
      const use = isField(role) ? role : name && !header.hasPayload && role !== 'ignore' ? 'in payload' : 'left out';
      this.columns.note(name || `column ${index + 1}`, use);
      const key = `${JSON.stringify(name)}:`;
      if (use === 'in payload') this.extras.push({ index, key });
      if (use === 'orderKey' && !header.hasPayload) this.orderKey = { index, key, at: this.extras.length };
    }
    this.line = header.nextLine;
    return header;
  }

  private toRow(record: CsvRecord, text: string, header: CsvHeader): Row {
    const { cells, nulls } = record;
    const { exported, names, roles, hasPayload } = header;
    const row: Row = { line: this.line, text, fields: {}, exported, problem: shapeFault(record, header) };
    if (row.problem) return row;
    const { fields } = row;
    for (let index = 0; index < roles.length; index++) {
      const role = roles[index];
      const cell = cells[index];
      if (!cell) continue;
      if (role === undefined && names[index]) noteIfSuspect(row, names[index] as string, cell, hasPayload);
      if (!isField(role)) continue;
      if (exported) fields[role] = unescapeFormula(cell);
      else if (cell !== 'NULL' && cell !== NULL_CELL) fields[role] = cell;
    }
    const member = ({ index, key }: { index: number; key: string }) =>
      key + (nulls?.includes(index) ? 'null' : JSON.stringify(unixLines(cells[index] ?? '')));
    if (!exported && /^\d(?:[.,]\d+)?E\+\d\d$/.test(fields.id ?? '')) {
      row.problem = `id ${quote(fields.id ?? '')} is a long number that a spreadsheet has rounded. Export the column as text.`;
    } else if (fields.payload !== undefined) {
      readPayload(row, fields.payload);
    } else if (this.extras.length > 0) {
      row.extras = this.extras.map(member);
      fields.payload = `{${row.extras.join(',')}}`;
    }
    if (this.orderKey) row.orderKeyMember = { at: this.orderKey.at, text: member(this.orderKey) };
    return row;
  }
}

/** Whether a record has what a database's text dump would have, and would say something else if it were from one. */
function looksEscaped({ cells, strayQuote }: CsvRecord, text: string, header: CsvHeader): boolean {
  const { delimiter, roles, hasPayload, exported } = header;
  if (exported) return false;
  if ((strayQuote && text.includes('\\"')) || /\\[\r\n]/.test(text)) return true;
  if (delimiter === '\t' && /\\[\\nrt]/.test(text)) return true;
  return !hasPayload && cells.some((cell, index) => cell === NULL_CELL && (roles[index] ?? 'data') === 'data');
}

/** JSON is kept as it is written. Other text becomes a JSON string, unless it looks like JSON gone wrong. */
function readPayload(row: Row, cell: string): void {
  const trimmed = cell.trim();
  const fault = jsonFault(trimmed);
  if (fault === null) row.fields.payload = trimmed;
  else if (/^[[{]/.test(trimmed)) row.problem = `payload ${fault}. Correct it, or write it as a JSON string.`;
  else row.fields.payload = JSON.stringify(unixLines(cell));
}

function unixLines(cell: string): string {
  return cell.includes('\r') ? cell.replace(/\r\n?/g, '\n') : cell;
}

/** An empty row, or the header again, as where files were joined. */
function isFiller(cells: string[], { names }: CsvHeader): boolean {
  return cells.every((cell) => cell.trim() === '') || names.every((name, index) => cells[index] === name);
}

function shapeFault({ cells, strayQuote, end, next }: CsvRecord, { names, delimiter }: CsvHeader): string | null {
  if (strayQuote) return 'text follows a closing quote. Inside quotes, write a quote as "".';
  if (cells.length === names.length) return null;
  const counts = `the row has ${cells.length} cells and the header ${names.length}`;
  if (cells.findLastIndex(Boolean) >= names.length) {
    return `${counts}. Put quotes around a cell that contains ${quote(delimiter)}.`;
  }
  // People and spreadsheets leave out empty cells at the end of a row, but a file that stops there was cut short.
  return cells.length < names.length && end === next ? `${counts}. Check that the file is complete.` : null;
}
