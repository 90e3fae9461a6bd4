/** Which of a reminder's headers its webhook request carries. */
import { badValue } from '../../core/input/bad-input.js';

const TRACEPARENT = /^[\da-f]{2}-[\da-f]{32}-[\da-f]{16}-[\da-f]{2}$/;
const NAME = /^[\w!#$%&'*+.^`|~-]+$/;
/** Those that Ripen writes, and those that say where a request goes or how it is framed. */
const FIXED =
  /^(?:(?:webhook|ripen|content|proxy)-.*|idempotency-key|user-agent|host|connection|keep-alive|transfer-encoding|te|trailer|upgrade|expect)$/;
// biome-ignore lint/suspicious/noControlCharactersInRegex: they are what HTTP cannot carry
const CONTROL = /[\0-\x08\x0a-\x1f\x7f]/;
// Servers commonly refuse a longer line, and the whole request with it.
const MAX_VALUE_BYTES = 8000;

/** The names to pass on, in lower case: the W3C's three, and `listed`. */
export function namesToPass(listed: unknown, field: string): ReadonlySet<string> {
  if (!Array.isArray(listed)) throw badValue(field, listed, `is not a list. Write, for example, ['x-tenant'].`);
  for (const name of listed) {
    if (typeof name !== 'string' || !NAME.test(name)) throw badValue(field, name, 'is not the name of an HTTP header.');
    if (FIXED.test(name.toLowerCase())) throw badValue(field, name, "is the request's own. Use another name.");
  }
  return new Set(['traceparent', 'tracestate', 'baggage', ...listed.map((name) => name.toLowerCase())]);
}

/** Values go byte for byte. One that HTTP cannot carry is left out, so that it does not cost the delivery. */
export function passedHeaders(
  headers: Readonly<Record<string, Buffer>>,
  names: ReadonlySet<string>,
): Record<string, string> {
  const passed = new Map<string, string>();
  for (const [given, bytes] of Object.entries(headers)) {
    const name = given.toLowerCase();
    if (!names.has(name)) continue;
    const value = bytes.toString('latin1');
    if (value.length <= MAX_VALUE_BYTES && !CONTROL.test(value)) passed.set(name, value);
  }
  // A state means nothing without its parent.
  if (!TRACEPARENT.test(passed.get('traceparent') ?? ''))
    for (const name of ['traceparent', 'tracestate']) passed.delete(name);
  return Object.fromEntries(passed);
}
