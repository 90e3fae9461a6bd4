/** Finds a CSV file's header line and delimiter, and matches its columns to a reminder's fields. */

import { quote } from '../../core/input/bad-input.js';
import { type Columns, isField, type Role } from './columns.js';
import { readRecord } from './csv-records.js';
import { type Field, keyOf } from './fields.js';
import { badFile, countLineBreaks } from './problems.js';

const DELIMITERS = [',', ';', '\t', '|'];
const MAX_TITLE_LINES = 50;
const WHEN: readonly Field[] = ['dueAt', 'delay', 'repeat'];

export interface CsvHeader {
  delimiter: string;
  /** Up to the last column that has a name. */
  names: string[];
  roles: (Role | undefined)[];
  /** Whether the rows have a payload of their own, so that the other columns are left out. */
  hasPayload: boolean;
  /** Whether quotes enclose cells. In a tab-separated dump they do so only if they enclose the names too. */
  quotes: boolean;
  /** Whether `list` wrote the file. Only then is a leading apostrophe an escape. */
  exported: boolean;
  /** Where the rows start, as an offset into the text and as a line. */
  next: number;
  nextLine: number;
}

/** Finds the header below any title, and the delimiter with it: the first line that names an id and a due time. */
export function findHeader(head: string, columns: Columns): CsvHeader {
  let nearest: { line: number; names: string[]; roles: CsvHeader['roles']; score: number } | null = null;
  const lines = /[^\r\n]+/g;
  for (let tried = 0, match = lines.exec(head); match && tried < MAX_TITLE_LINES; tried++, match = lines.exec(head)) {
    for (const delimiter of DELIMITERS) {
      const record = readRecord(head, match.index, delimiter, true);
      if (!record) continue;
      const line = 1 + countLineBreaks(head.slice(0, match.index));
      const names = record.cells.slice(0, record.cells.findLastIndex(Boolean) + 1).map((name) => name.trim());
      const roles = names.map((name) => columns.roleOf(name));
      if (roles.includes('id') && WHEN.some((field) => roles.includes(field))) {
        const exported = roles.includes('payloadBase64') && names.some((name) => keyOf(name) === 'state');
        const hasPayload = roles.includes('payload') || roles.includes('payloadBase64');
        const quotes = delimiter !== '\t' || match[0].startsWith('"');
        const nextLine = 1 + countLineBreaks(head.slice(0, record.next));
        const header = { delimiter, names, roles, hasPayload, quotes, exported, next: record.next, nextLine };
        refuseTwins(header, line);
        return header;
      }
      // The line with the most known names, or else the first that has several cells.
      const score = 2 * roles.filter(isField).length + Number(names.length > 1 && !record.strayQuote);
      if (!nearest || score > nearest.score) nearest = { line, names, roles, score };
    }
  }
  if (!nearest?.score) {
    throw badFile(
      `the file is neither CSV nor JSON: it starts with ${quote(head.trimStart().split(/[\r\n]/, 1)[0] ?? '')}. ` +
        'Start it with a line such as id,kind,dueAt,payload, or with { or [.',
    );
  }
  const { line, names, roles } = nearest;
  const lacks = [!roles.includes('id') && 'id', !WHEN.some((field) => roles.includes(field)) && 'dueAt'].filter(
    Boolean,
  );
  const missing = lacks.map((field) => `no ${field === 'id' ? field : 'dueAt, delay or repeat'} column`).join(' and ');
  const flags = lacks.map((field) => `--column 'NAME=${field}'`).join(' ');
  throw badFile(
    `line ${line}: the header has ${missing}, only ${names.slice(0, 12).map(quote).join(', ')}. ` +
      `Say which is which with ${flags}, or add a header if this line is none.`,
  );
}

/** Two columns of one name are refused wherever one of them would be lost. */
function refuseTwins({ names, roles, hasPayload }: CsvHeader, line: number): void {
  const seen = new Set<string>();
  for (const [index, name] of names.entries()) {
    const role = roles[index];
    const meaning = isField(role) ? role : hasPayload || role === 'ignore' ? '' : name;
    if (seen.has(meaning))
      throw badFile(`line ${line}: two columns are named ${quote(meaning)}. Rename or remove one.`);
    if (meaning) seen.add(meaning);
  }
}
