/** The parts from which messages about bad input are made. */
import { invalidInput, type RipenError } from '../errors.js';

const QUOTED_CHARACTERS = 60;
const UNPRINTABLE = /[\p{Cc}\p{Cf}\p{Cs}\p{Zl}\p{Zp}]/gu;

/** Text on one line, cut short, with nothing in it that a terminal would act on. */
export function printable(text: string, maxCharacters: number): string {
  const short = text.length > maxCharacters ? `${text.slice(0, maxCharacters)}...` : text;
  return short.replace(UNPRINTABLE, (character) => `\\u{${character.codePointAt(0)?.toString(16)}}`);
}

/** A user's value as a message shows it. Objects are named, never printed: they may hold secrets. */
export function quote(value: unknown): string {
  if (typeof value === 'string') return `"${printable(value, QUOTED_CHARACTERS).replaceAll('"', '\\"')}"`;
  if (typeof value === 'bigint' || typeof value === 'function' || typeof value === 'symbol') {
    return `(a ${typeof value})`;
  }
  if (typeof value !== 'object' || value === null) return String(value);
  if (value instanceof Date) return '(a Date)';
  if (value instanceof Uint8Array) return '(bytes)';
  return Array.isArray(value) ? '(an array)' : '(an object)';
}

/** The error for `value` in `field`: `delay "90" has no unit. Write 90s, 90m or 90h.` */
export function badValue(field: string, value: unknown, problem: string): RipenError {
  return invalidInput(field, `${field} ${quote(value)} ${problem}`);
}

/** Edits between two words, counting a swap of neighbours as one. */
export function editDistance(a: string, b: string): number {
  // `edits[i * width + j]` is the distance between the first i letters of `a` and the first j of `b`.
  const width = b.length + 1;
  const edits: number[] = [];
  const at = (i: number, j: number) => edits[i * width + j] as number;
  for (let i = 0; i <= a.length; i++) {
    for (let j = 0; j <= b.length; j++) {
      const ways = [Math.max(i, j)];
      if (i > 0 && j > 0)
        ways.push(at(i - 1, j) + 1, at(i, j - 1) + 1, at(i - 1, j - 1) + Number(a[i - 1] !== b[j - 1]));
      if (i > 1 && j > 1 && a[i - 1] === b[j - 2] && a[i - 2] === b[j - 1]) ways.push(at(i - 2, j - 2) + 1);
      edits.push(Math.min(...ways));
    }
  }
  return at(a.length, b.length);
}

/** The choice that `word` most likely meant, if any is close. `name` is not close to `lane`, nor `at` to `id`. */
export function nearest(word: string, choices: Iterable<string>): string | undefined {
  const wanted = word.slice(0, QUOTED_CHARACTERS).toLowerCase();
  let best: string | undefined;
  let bestDistance = Math.floor(wanted.length / 3);
  for (const choice of choices) {
    const lower = choice.toLowerCase();
    const distance = wanted.length >= 3 && lower.startsWith(wanted) ? 1 : editDistance(wanted, lower);
    if (distance < bestDistance || (distance === bestDistance && best === undefined)) {
      best = choice;
      bestDistance = distance;
    }
  }
  return best;
}

/** Returns `value` if it is one of `choices`. */
export function checkChoice<Choice extends string>(value: unknown, field: string, choices: readonly Choice[]): Choice {
  if (choices.includes(value as Choice)) return value as Choice;
  throw badValue(field, value, `is not known. Write one of: ${choices.join(', ')}.`);
}

export function isRecord(value: unknown): value is Record<string, unknown> {
  return typeof value === 'object' && value !== null && !Array.isArray(value);
}

/** Refuses a field outside `known`, since ignoring a typo would change what is scheduled. Undefined counts as absent. */
export function checkFields(input: object, known: ReadonlySet<string>, prefix = ''): void {
  for (const name in input) {
    if (known.has(name) || (input as Record<string, unknown>)[name] === undefined) continue;
    const field = prefix + printable(name, QUOTED_CHARACTERS);
    const meant = nearest(name, known);
    const wayOut = meant ? `Did you mean ${prefix}${meant}?` : `The fields are: ${[...known].join(', ')}.`;
    throw invalidInput(field, `${field} is not a known field. ${wayOut}`);
  }
}
