/** JSON.parse, behind the two checks that it lacks: on depth, and on numbers that it would change. */
import { printable } from '../core/complaints.js';
import { invalidInput, messageOf } from '../core/errors.js';
import { MAX_PAYLOAD_DEPTH } from '../core/payload.js';

// A batch and a reminder lie around a payload.
const MAX_DEPTH = MAX_PAYLOAD_DEPTH + 2;
const INTEGER = /^-?\d+$/;

/** In an array, the index. In an object, the member's name as it was written, or '' before it is known. */
type Step = number | string;

export function parseJson(text: string): unknown {
  if (text.trim() === '') throw invalidInput('body', 'body is empty. Send JSON.');
  scan(text);
  try {
    return JSON.parse(text);
  } catch (error) {
    throw invalidInput('body', `body is not valid JSON (${printable(messageOf(error), 120)}).`);
  }
}

/** Leaves the grammar to JSON.parse. */
function scan(text: string): void {
  const path: Step[] = [];
  const tokens = /["[\]{},]|-?\d[\d.eE+-]*/g;
  for (let match = tokens.exec(text); match; match = tokens.exec(text)) {
    const [token] = match;
    const last = path.length - 1;
    const step = path[last];
    if (token === '"') {
      tokens.lastIndex = endOfString(text, match.index);
      if (step === '') path[last] = text.slice(match.index, tokens.lastIndex);
    } else if (token === '[' || token === '{') {
      if (path.push(token === '[' ? 0 : '') > MAX_DEPTH) {
        throw invalidInput('body', `body is nested over ${MAX_PAYLOAD_DEPTH} levels deep. Flatten it.`);
      }
    } else if (token === ']' || token === '}') path.pop();
    else if (token === ',') path[Math.max(last, 0)] = typeof step === 'number' ? step + 1 : '';
    else if (wouldChange(token)) throw inexact(token, path);
  }
}

function endOfString(text: string, start: number): number {
  let at = start + 1;
  while (at < text.length && text[at] !== '"') at += text[at] === '\\' ? 2 : 1;
  return at + 1;
}

// A fraction is taken for the double that it names, as in nearly every language. An integer is often an id.
function wouldChange(token: string): boolean {
  const value = Number(token);
  if (Math.abs(value) === Infinity) return true;
  return !Number.isSafeInteger(value) && INTEGER.test(token) && String(value) !== token;
}

function inexact(token: string, path: readonly Step[]) {
  const names = path.map((step) => (typeof step === 'number' ? step : step.slice(1, -1)));
  const field = printable(names.join('.'), 200) || 'body';
  const cause = 'is too large a number for JavaScript to hold exactly';
  return invalidInput(field, `${field} ${printable(token, 40)} ${cause}. Send it as a string.`);
}
