/** What each column, or JSON key, is read as: by its name, unless `--column` says otherwise. */

import { invalidInput } from '../../core/errors.js';
import { badValue, printable, quote } from '../../core/input/bad-input.js';
import { FIELDS, type Field, fieldNamed, keyOf } from './fields.js';

export type Use = Field | 'in payload' | 'left out';

/** `data` is a column like any that import does not know, about which it then has no doubt. `ignore` is left out. */
export type Role = Field | 'data' | 'ignore';

export interface Column {
  /** Safe to print. */
  name: string;
  use: Use;
}

// For each use, since the keys of JSON rows can differ without end.
const MAX_COLUMNS = 50;

export class Columns {
  readonly all: Column[] = [];
  private readonly byUse = new Map<Use, Set<string>>();
  private readonly assigned = new Map<string, { name: string; role: Role; isMet: boolean }>();

  /** Each assignment is the value of a `--column`, such as `Start Date=dueAt`. */
  constructor(assignments: readonly string[] = []) {
    for (const text of assignments) {
      const [, name = '', given = ''] = /^(.+)=(.*)$/s.exec(text) ?? [];
      const role = given === 'data' || given === 'ignore' ? given : fieldNamed(given);
      if (!role) throw badValue('--column', text, `is not NAME=USE. USE is data, ignore, ${FIELDS.join(', ')}.`);
      this.assigned.set(keyOf(name) || name, { name, role, isMet: false });
    }
  }

  /** Undefined for a name that neither import nor the user has given a meaning. */
  roleOf(name: string): Role | undefined {
    const assignment = this.assigned.size > 0 ? this.assigned.get(keyOf(name) || name) : undefined;
    if (!assignment) return fieldNamed(name);
    assignment.isMet = true;
    return assignment.role;
  }

  note(name: string, use: Use): void {
    const names = this.byUse.get(use) ?? new Set();
    if (names.has(name) || names.size >= MAX_COLUMNS) return;
    this.byUse.set(use, names.add(name));
    this.all.push({ name: printable(name, 60), use });
  }

  /** Call this once every name has been met: a misspelt `--column` would change nothing. */
  refuseUnmet(): void {
    const unmet = [...this.assigned.values()].find(({ isMet }) => !isMet);
    if (!unmet) return;
    const names = this.all.map(({ name }) => quote(name)).join(', ');
    throw invalidInput('column', `--column names ${quote(unmet.name)}, but the file has only ${names}.`);
  }
}

export function isField(role: Role | undefined): role is Field {
  return role !== undefined && role !== 'data' && role !== 'ignore';
}
