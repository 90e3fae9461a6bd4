// Works on JSON as text. Parsing and writing it again would round large integers and reorder keys.

import { messageOf } from '../../core/errors.js';
import { MAX_PAYLOAD_DEPTH } from '../../core/payload.js';

export const TOO_DEEP = -2;
const UNFINISHED = -1;

/** The index after the string that opens at `start`, or a negative number if it is unfinished. */
function endOfString(text: string, start: number): number {
  for (let at = text.indexOf('"', start + 1); at >= 0; at = text.indexOf('"', at + 1)) {
    let before = at - 1;
    while (text[before] === '\\') before--;
    if ((at - before) % 2 === 1) return at + 1;
  }
  return UNFINISHED;
}

/**
 * The index after the value that starts at `start`, going by quotes and brackets alone. Negative if the text ends
 * first, and TOO_DEEP beyond `maxDepth`.
 */
export function endOfValue(text: string, start: number, maxDepth: number): number {
  let depth = 0;
  for (let at = start; at < text.length; at++) {
    const char = text[at];
    if (char === '"') {
      const end = endOfString(text, at);
      if (end < 0 || depth === 0) return end;
      at = end - 1;
    } else if (char === '{' || char === '[') {
      if (++depth > maxDepth) return TOO_DEEP;
    } else if (char === '}' || char === ']') {
      if (depth === 0) return at;
      if (--depth === 0) return at + 1;
    } else if (depth === 0 && (char === ',' || text.charCodeAt(at) <= 0x20)) {
      return at;
    }
  }
  return UNFINISHED;
}

export function skipBlanks(text: string, start: number): number {
  let at = start;
  while (at < text.length && text.charCodeAt(at) <= 0x20) at++;
  return at;
}

/** Why the text is not JSON that import accepts, to follow its name in a sentence. Null if it is. */
export function jsonFault(text: string, maxDepth = MAX_PAYLOAD_DEPTH): string | null {
  // Spares plain text the cost of an exception.
  if (!/^(?:[[{"]|-?\d[\d.eE+-]*$|(?:true|false|null)$)/.test(text)) return 'is not JSON';
  if (text.length > maxDepth && endOfValue(text, 0, maxDepth) === TOO_DEEP) {
    return `is nested more than ${MAX_PAYLOAD_DEPTH} deep`;
  }
  try {
    JSON.parse(text);
    return null;
  } catch (error) {
    // The parser quotes the text around the fault, and a payload may hold secrets.
    return `is not valid JSON (${messageOf(error).replace(/, (?:\.\.\.)?".*/s, '')})`;
  }
}

/** The name and the value's text of each member of a valid JSON object. */
export function membersOf(object: string): [name: string, value: string][] {
  const members: [string, string][] = [];
  for (let at = object.indexOf('"'); at >= 0; at = object.indexOf('"', at)) {
    const nameEnd = endOfString(object, at);
    const start = skipBlanks(object, object.indexOf(':', nameEnd) + 1);
    const end = endOfValue(object, start, Number.POSITIVE_INFINITY);
    members.push([stringOf(object.slice(at, nameEnd)), object.slice(start, end)]);
    at = end;
  }
  return members;
}

/** What a valid JSON string says. */
export function stringOf(json: string): string {
  return json.includes('\\') ? JSON.parse(json) : json.slice(1, -1);
}

/** Valid JSON without the blanks between its tokens. */
export function compact(json: string): string {
  let result = '';
  let from = 0;
  for (let at = 0; at < json.length; at++) {
    const code = json.charCodeAt(at);
    if (code === 0x22) {
      at = endOfString(json, at) - 1;
    } else if (code <= 0x20) {
      result += json.slice(from, at);
      from = at + 1;
    }
  }
  return result + json.slice(from);
}
