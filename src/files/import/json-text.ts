// Works on JSON as text. Parsing and writing it again would round large integers and reorder keys.

import { createScanner, type JSONScanner } from 'jsonc-parser';
import { messageOf } from '../../core/errors.js';
import { MAX_PAYLOAD_DEPTH, parsePayloadJson } from '../../core/input/payload.js';

export const TOO_DEEP = -2;
const UNFINISHED = -1;

/** Moves to the next token, and gives its first character. Undefined at the end of the text. */
function nextToken(scanner: JSONScanner, text: string): string | undefined {
  scanner.scan();
  return text[scanner.getTokenOffset()];
}

/** Moves past the next value, going by brackets alone, and gives the index after it. */
function passValue(scanner: JSONScanner, text: string, maxDepth: number): number {
  let depth = 0;
  for (let token = nextToken(scanner, text); token; token = nextToken(scanner, text)) {
    const end = scanner.getPosition();
    if (token === '{' || token === '[') {
      if (++depth > maxDepth) return TOO_DEEP;
    } else if (token === '}' || token === ']') {
      if (--depth <= 0) return end;
    } else if (depth === 0 && end < text.length && (token === '"' || /[\s,\]}]/.test(text.charAt(end)))) return end;
  }
  return UNFINISHED;
}

/**
 * Finds where values end in text that may be broken or incomplete. The function gives the index after the value that
 * starts at `start`: negative if the text ends first, and TOO_DEEP beyond `maxDepth`.
 */
export function valueEnds(text: string, maxDepth = Number.POSITIVE_INFINITY): (start: number) => number {
  // The scanner ends a string at a line break and takes a slash for a comment, so a bad row would hide its own end.
  const masked = text.replace(/[\r\n]/g, ' ').replaceAll('/', '_');
  const scanner = createScanner(masked, true);
  return (start) => {
    scanner.setPosition(start);
    return passValue(scanner, masked, maxDepth);
  };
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
  try {
    parsePayloadJson(text, maxDepth);
    return null;
  } catch (error) {
    if (error instanceof RangeError) return error.message;
    // The parser quotes the text around the fault, and a payload may hold secrets.
    return `is not valid JSON (${messageOf(error).replace(/, (?:\.\.\.)?".*/s, '')})`;
  }
}

/** The name and the value's text of each member of a valid JSON object. */
export function membersOf(object: string): [name: string, value: string][] {
  const members: [string, string][] = [];
  const scanner = createScanner(object, true);
  // Each turn passes the brace or comma before a member, then its name, its colon and its value.
  while (nextToken(scanner, object) !== '}' && nextToken(scanner, object) === '"') {
    const name = scanner.getTokenValue();
    scanner.scan();
    const start = skipBlanks(object, scanner.getPosition());
    members.push([name, object.slice(start, passValue(scanner, object, Number.POSITIVE_INFINITY))]);
  }
  return members;
}

/** What a valid JSON string says. */
export function stringOf(json: string): string {
  return json.includes('\\') ? JSON.parse(json) : json.slice(1, -1);
}

/** Valid JSON without the blanks between its tokens. */
export function compact(json: string): string {
  if (!/\s/.test(json)) return json;
  const scanner = createScanner(json, true);
  let result = '';
  while (nextToken(scanner, json)) result += json.slice(scanner.getTokenOffset(), scanner.getPosition());
  return result;
}
