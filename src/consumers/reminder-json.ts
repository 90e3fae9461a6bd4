/** A due reminder as JSON, for programs that are not written in Node. */
import type { DueReminder } from './handlers.js';

type Payload = Pick<DueReminder, 'payload' | 'payloadBytes'>;

/**
 * One line: `fields`, and then the payload. A JSON payload keeps its text, so large integers survive. Other text
 * becomes a string, no payload is null, and bytes become `payloadBase64`. `payload` is what `decodePayload` gave.
 */
export function reminderJson(fields: { id: string; [name: string]: unknown }, payload: Payload): string {
  return `${JSON.stringify(fields).slice(0, -1)},${payloadMember(payload)}}`;
}

function payloadMember({ payload, payloadBytes }: Payload): string {
  if (payloadBytes === null) return '"payload":null';
  if (payload instanceof Uint8Array) return `"payloadBase64":"${payloadBytes.toString('base64')}"`;
  const text = payloadBytes.toString();
  // Valid JSON has these characters only between its tokens.
  return `"payload":${payload === text ? JSON.stringify(text) : text.replace(/[\t\n\r]/g, '')}`;
}
