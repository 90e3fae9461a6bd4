/**
 * Writes a payload into JSON output, such as a webhook's body. A JSON payload is copied as text and never parsed and
 * rewritten, so integers beyond 2^53 survive.
 */
import { isUtf8 } from 'node:buffer';

export interface Payload {
  /** What `decodePayload` gave. */
  payload: unknown;
  payloadBytes: Buffer | null;
}

/** In place of `headerBytes`: the headers whose text is not all that they hold, if there are any. */
export function binaryHeadersJson(headerBytes: Readonly<Record<string, Buffer>> = {}): { headersBase64?: object } {
  const binary = Object.entries(headerBytes).filter(([, bytes]) => !isUtf8(bytes));
  if (binary.length === 0) return {};
  return { headersBase64: Object.fromEntries(binary.map(([name, bytes]) => [name, bytes.toString('base64')])) };
}

/** One line: `fields`, and then the payload. No payload is null, and bytes become `payloadBase64`. */
export function reminderJson(fields: { id: string; [name: string]: unknown }, payload: Payload): string {
  return withMember(JSON.stringify(fields), payload);
}

/** The same for the result of a look-up, which has no `payload` member if it has no payload. */
export function lookedUpJson(
  item: Payload & { headerBytes?: Readonly<Record<string, Buffer>> },
  stringify: (fields: object) => string = JSON.stringify,
): string {
  const { payload, payloadBytes, headerBytes, ...others } = item;
  const fields = { ...others, ...binaryHeadersJson(headerBytes) };
  return payloadBytes === null ? stringify(fields) : withMember(stringify(fields), { payload, payloadBytes });
}

/** For a payload that is not bytes. Text that is not JSON becomes a string. */
export function payloadJson({ payload, payloadBytes }: Payload): string {
  if (payloadBytes === null) return 'null';
  const text = payloadBytes.toString();
  // Valid JSON has these characters only between its tokens.
  return payload === text ? JSON.stringify(text) : text.replace(/[\t\n\r]/g, '');
}

function withMember(object: string, of: Payload): string {
  const isBytes = of.payload instanceof Uint8Array;
  const member = isBytes ? `"payloadBase64":"${of.payloadBytes?.toString('base64')}"` : `"payload":${payloadJson(of)}`;
  return `${object.slice(0, -1)},${member}}`;
}
