/** The columns, or JSON keys, that import knows. */
export const FIELDS = [
  'id',
  'kind',
  'dueAt',
  'dueTime',
  'delay',
  'repeat',
  'timeZone',
  'payload',
  'payloadBase64',
  'tags',
  'headers',
  'expiresAfter',
  'spread',
  'lane',
  'target',
  'orderKey',
  'keepFirst',
] as const;

export type Field = (typeof FIELDS)[number];

/** One row of any format, as text. A field that the row leaves empty is absent. */
export interface Row {
  /** The line on which the row starts, from 1. */
  line: number;
  /** The row as the file has it. */
  text: string;
  /** `payload` is valid JSON. */
  fields: Partial<Record<Field, string>>;
  /** In a row with no payload of its own, the members of the payload that its other columns make, in the file's order. */
  extras?: string[];
  /** In such a row, the order key as a member, and its place among those. Only the file's key needs it. */
  orderKeyMember?: { at: number; text: string };
  suspects?: Suspect[];
  /** Whether the row is in the form that `list` writes. */
  exported: boolean;
  /** Why the row could not be read, if it could not. */
  problem: string | null;
}

/** A cell of an unknown column that may have been meant as a field. */
export interface Suspect {
  name: string;
  value: string;
  isLeftOut: boolean;
}

/** Splits text of one format into rows. */
export interface RowReader {
  /** Takes the next piece of text, and returns the rows that it completes. */
  push(text: string, last: boolean): Row[];
}

const BY_KEY = new Map<string, Field>(
  FIELDS.flatMap((field) => [[field, field] as const, [keyOf(field), field] as const]),
);

/** `due_at`, `Due At` and `DUE-AT` all have the key `dueat`. */
export function keyOf(name: string): string {
  return name
    .normalize('NFKC')
    .toLowerCase()
    .replace(/[^\p{L}\p{N}]/gu, '');
}

export function fieldNamed(name: string): Field | undefined {
  return BY_KEY.get(name) ?? BY_KEY.get(keyOf(name));
}
