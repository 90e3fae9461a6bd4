/** Reads a request's body within limits of size and time. */
import { isUtf8 } from 'node:buffer';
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

function readBytes(request: IncomingMessage, take: (bytes: number) => void): Promise<Buffer> {
  return new Promise((resolve, reject) => {
    const chunks: Buffer[] = [];
    let size = 0;
    const silence = setTimeout(onSilence, SILENCE_MS);
    const whole = setTimeout(() => fail(tooSlow(`the body took over ${WHOLE_BODY_MS / 1000} s`)), WHOLE_BODY_MS);

    function onData(chunk: Buffer) {
      size += chunk.length;
      try {
        if (size > MAX_BODY_BYTES) throw tooLarge();
        take(chunk.length);
        chunks.push(chunk);
        silence.refresh();
      } catch (error) {
        fail(error);
      }
    }
    // If this process was the one that stalled, the bytes are waiting in the socket, and come before an immediate.
    function onSilence() {
      const sizeBefore = size;
      setImmediate(() => size === sizeBefore && fail(tooSlow(`no part of the body came for ${SILENCE_MS / 1000} s`)));
    }
    function onEnd() {
      stopReading();
      resolve(Buffer.concat(chunks));
    }
    function onClose() {
      fail(invalidInput('body', 'body was cut short, so nothing was done. Send it again.'));
    }
    function fail(error: unknown) {
      stopReading();
      reject(error);
    }
    function stopReading() {
      clearTimeout(silence);
      clearTimeout(whole);
      request.off('data', onData).off('end', onEnd).off('close', onClose);
    }
    request.on('data', onData).on('end', onEnd).on('close', onClose);
  });
}

function tooLarge(): Refusal {
  return new Refusal(413, 'body-too-large', `the body is over the limit of ${MAX_BODY_MIB} MiB. Send smaller batches.`);
}

function tooSlow(cause: string): Refusal {
  return new Refusal(408, 'body-too-slow', `${cause}, so nothing was done. Check Content-Length, and send it again.`);
}
