/**
 * Reads a request's body within limits of size and time. Fastify's parser is not used, because it keeps a body before
 * its route is called: nothing could then bound what all requests hold together, or end one that has gone silent.
 */
import { isUtf8 } from 'node:buffer';
import { on } from 'node:events';
import type { IncomingMessage } from 'node:http';
import { invalidInput } from '../core/errors.js';
import { parseJson } from './json.js';
import { Refusal } from './problems.js';

export const MAX_BODY_MIB = 4;
const MAX_BODY_BYTES = MAX_BODY_MIB << 20;
const SILENCE_MS = 5000;
const WHOLE_BODY_MS = 30_000;
const JSON_TYPE = /^application\/json\s*(?:;|$)/i;

/** `take` is told of bytes before they are kept, and throws if there is no room for them. */
export async function readJson(request: IncomingMessage, take: (bytes: number) => void): Promise<unknown> {
  const { 'content-type': type = '', 'content-encoding': encoding = 'identity' } = request.headers;
  if (!JSON_TYPE.test(type)) {
    throw new Refusal(415, 'unsupported-body', 'the body must be JSON. Send Content-Type: application/json.');
  }
  if (encoding !== 'identity') throw new Refusal(415, 'unsupported-body', 'the body is compressed. Send it plain.');
  if (Number(request.headers['content-length']) > MAX_BODY_BYTES) throw tooLarge();
  const bytes = await readBytes(request, take);
  if (!isUtf8(bytes)) throw invalidInput('body', 'body is not valid UTF-8. Encode it as UTF-8.');
  return parseJson(new TextDecoder().decode(bytes));
}

/** It only listens to the request: destroying that would close the connection before a refusal is sent. */
async function readBytes(request: IncomingMessage, take: (bytes: number) => void): Promise<Buffer> {
  const late = new AbortController();
  const giveUp = (cause: string) => late.abort(tooSlow(cause));
  const whole = setTimeout(giveUp, WHOLE_BODY_MS, `the body took over ${WHOLE_BODY_MS / 1000} s`);
  let verdict: NodeJS.Immediate | undefined;
  const silence = setTimeout(() => {
    // If this process was the one that stalled, the bytes are waiting in the socket, and come before an immediate.
    verdict = setImmediate(giveUp, `no part of the body came for ${SILENCE_MS / 1000} s`);
  }, SILENCE_MS);
  const chunks: Buffer[] = [];
  let size = 0;
  try {
    for await (const [chunk] of on(request, 'data', { signal: late.signal, close: ['end'] })) {
      clearImmediate(verdict);
      silence.refresh();
      size += chunk.length;
      if (size > MAX_BODY_BYTES) throw tooLarge();
      take(chunk.length);
      chunks.push(chunk);
    }
    return Buffer.concat(chunks);
  } catch (error) {
    if (request.errored) throw invalidInput('body', 'body was cut short, so nothing was done. Send it again.');
    throw late.signal.reason ?? error;
  } finally {
    clearTimeout(silence);
    clearTimeout(whole);
  }
}

function tooLarge(): Refusal {
  return new Refusal(413, 'body-too-large', `the body is over the limit of ${MAX_BODY_MIB} MiB. Send smaller batches.`);
}

function tooSlow(cause: string): Refusal {
  return new Refusal(408, 'body-too-slow', `${cause}, so nothing was done. Check Content-Length, and send it again.`);
}
