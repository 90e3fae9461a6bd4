/** A request's JSON, read as a payload's is. */
import { invalidInput, messageOf } from '../core/errors.js';
import { printable } from '../core/input/bad-input.js';
import { MAX_PAYLOAD_DEPTH, parsePayloadJson } from '../core/input/payload.js';

// A batch and a reminder lie around a payload.
const MAX_DEPTH = MAX_PAYLOAD_DEPTH + 2;

export function parseJson(text: string): unknown {
  if (text.trim() === '') throw invalidInput('body', 'body is empty. Send JSON.');
  try {
    return parsePayloadJson(text, MAX_DEPTH);
  } catch (error) {
    if (error instanceof RangeError) throw invalidInput('body', `body ${error.message}.`);
    throw invalidInput('body', `body is not valid JSON (${printable(messageOf(error), 120)}).`);
  }
}
