/** Turns JSON lines or a JSON array into rows, a piece at a time, so that memory does not grow with the file. */

import { quote } from '../../core/input/bad-input.js';
import { MAX_PAYLOAD_DEPTH } from '../../core/input/payload.js';
import { type Columns, isField, type Role } from './columns.js';
import { noteIfSuspect } from './doubts.js';
import type { Row, RowReader } from './fields.js';
import { jsonFault, membersOf, skipBlanks, stringOf, TOO_DEEP, valueEnds } from './json-text.js';
import { badFile, countLineBreaks, MAX_ROW_CHARS, rowTooLong } from './problems.js';

/** `lines` has an object a line. `objects` has indented objects one after another, as jq prints them. */
export type JsonLayout = 'lines' | 'objects' | 'array';

// The row's own braces are one level above its payload.
const MAX_ROW_DEPTH = MAX_PAYLOAD_DEPTH + 1;
const TOO_LONG_ADVICE = 'Give an object for each reminder, one a line or in one top-level array.';

/** Reads JSON objects. In an object without a payload, the keys that import does not know become the payload. */
export class JsonRows implements RowReader {
  private pending = '';
  /** The length of the unfinished row when it was last scanned. */
  private scanned = 0;
  private line = 1;
  private array: 'unopened' | 'open' | 'closed' = 'unopened';

  constructor(
    private readonly layout: JsonLayout,
    private readonly columns: Columns,
  ) {}

  push(piece: string, last: boolean): Row[] {
    const text = this.pending + piece;
    this.pending = text;
    // A long row is scanned again only once it has doubled, which keeps the work linear.
    if (!last && text.length < Math.min(2 * this.scanned, MAX_ROW_CHARS)) return [];
    const rows: Row[] = [];
    const endOfRow = this.layout === 'lines' ? lineEnds(text, last) : valueEnds(text, MAX_ROW_DEPTH);
    let at = 0;
    for (;;) {
      const start = skipBlanks(text, at);
      // A CR at the end may be half of a line break, so it waits for the next piece.
      const next = start === text.length && !last && text.endsWith('\r') ? start - 1 : start;
      this.line += countLineBreaks(text.slice(at, next));
      at = next;
      if (start === text.length) break;
      if (this.layout !== 'lines' && this.punctuation(text.charAt(at))) {
        at++;
        continue;
      }
      const end = endOfRow(at);
      if (end === TOO_DEEP) {
        throw badFile(`line ${this.line}: the JSON is nested more than ${MAX_PAYLOAD_DEPTH} deep. Flatten it.`);
      }
      if ((end < 0 ? text.length : end) - at > MAX_ROW_CHARS) throw rowTooLong(this.line, TOO_LONG_ADVICE);
      if (end < 0) break;
      const own = text.slice(at, end);
      // Lines cut from an array keep their commas.
      const item = own.trimEnd();
      rows.push(this.toRow(item.endsWith('},') ? item.slice(0, -1) : item));
      this.line += countLineBreaks(own);
      at = end;
    }
    this.pending = text.slice(at);
    this.scanned = this.pending.length;
    if (last && (this.pending || this.array === 'open')) {
      throw badFile(`line ${this.line}: a bracket or quote is never closed. Check that the file is complete.`);
    }
    return rows;
  }

  /** Whether the character stands between items. */
  private punctuation(char: string): boolean {
    if (this.array === 'closed') {
      throw badFile(`line ${this.line}: text follows the end of the JSON array. Give one array, or JSON lines.`);
    }
    if (this.layout === 'array' && this.array === 'unopened') this.array = 'open';
    else if (char === ']' && this.array === 'open') this.array = 'closed';
    else if (char === ']' || char === '}')
      throw badFile(`line ${this.line}: "${char}" closes nothing. Correct the JSON.`);
    else return char === ',';
    return true;
  }

  private toRow(text: string): Row {
    const row: Row = { line: this.line, text, fields: {}, exported: false, problem: null };
    const fault = text[0] === '{' ? jsonFault(text, MAX_ROW_DEPTH) : 'is not a JSON object';
    if (fault) return { ...row, problem: `the row ${fault}. Write each reminder as {"id": …, "dueAt": …}.` };
    const others: [name: string, value: string, role: Role | undefined][] = [];
    let orderKeyMember: Row['orderKeyMember'];
    const seen: string[] = [];
    for (const [name, value] of membersOf(text)) {
      const field = this.columns.roleOf(name);
      if (!isField(field)) {
        others.push([name, value, field]);
        continue;
      }
      if (field === 'orderKey') orderKeyMember = { at: others.length, text: memberText(name, value) };
      if (seen.includes(field)) row.problem = `two keys are named ${quote(field)}. Rename or remove one.`;
      seen.push(field);
      if (value === 'null') continue;
      this.columns.note(name, field);
      if (field === 'payload') row.fields.payload = value;
      else if (value[0] === '"') row.fields[field] = stringOf(value) || undefined;
      else if ((field !== 'id' && field !== 'kind') || /^-?\d/.test(value)) row.fields[field] = value;
      else row.problem = `${field} is ${quote(value)}. Write it as a string.`;
    }
    const hasPayload = seen.includes('payload') || seen.includes('payloadBase64');
    const extras: string[] = [];
    for (const [name, value, role] of others) {
      const isLeftOut = hasPayload || role === 'ignore';
      if (hasPayload && name === 'state') row.exported = true;
      else this.columns.note(name, isLeftOut ? 'left out' : 'in payload');
      if (!role) noteIfSuspect(row, name, value[0] === '"' ? value.slice(1, -1) : value, isLeftOut);
      if (!isLeftOut) extras.push(memberText(name, value));
    }
    if (!hasPayload) row.orderKeyMember = orderKeyMember;
    if (extras.length > 0) {
      row.extras = extras;
      row.fields.payload = `{${extras.join(',')}}`;
    }
    return row;
  }
}

function memberText(name: string, value: string): string {
  return `${JSON.stringify(name)}:${value}`;
}

const LINE_BREAK = /[\r\n]/g;

function lineEnds(text: string, last: boolean): (start: number) => number {
  return (start) => {
    LINE_BREAK.lastIndex = start;
    if (LINE_BREAK.test(text)) return LINE_BREAK.lastIndex - 1;
    return last ? text.length : -1;
  };
}
