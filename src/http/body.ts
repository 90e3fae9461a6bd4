/**
 * Requests' bodies. Fastify checks a body's type and size, and gathers it. It has no bound on what all requests hold
 * together, or on a body's time, so its `preParsing` hook puts a meter in the way.
 */
import { isUtf8 } from 'node:buffer';
import { finished, type Readable, Transform } from 'node:stream';
import { errorCodes, type FastifyInstance, type FastifyRequest } from 'fastify';
import { invalidInput, messageOf } from '../core/errors.js';
import { printable } from '../core/input/bad-input.js';
import { MAX_PAYLOAD_DEPTH, parsePayloadJson } from '../core/input/payload.js';
import type { Budget } from './budget.js';
import { Refusal } from './problems.js';

export const MAX_BODY_MIB = 4;
const SILENCE_MS = 5000;
const WHOLE_BODY_MS = 30_000;
// A batch and a reminder lie around a payload.
const MAX_DEPTH = MAX_PAYLOAD_DEPTH + 2;

/** The routes of `scope` get their bodies as bytes. While one arrives, it takes from `places` and from `bytes`. */
export function gatherBodies(scope: FastifyInstance, places: Budget, bytes: Budget): void {
  const meters = new WeakMap<FastifyRequest, Transform>();
  scope.removeAllContentTypeParsers();
  scope.addContentTypeParser(
    'application/json',
    { parseAs: 'buffer', bodyLimit: MAX_BODY_MIB << 20 },
    (_, body, done) => done(null, body),
  );
  scope.addHook('preParsing', async (request, _reply, body) => {
    const { 'content-type': type, 'content-encoding': encoding = 'identity' } = request.headers;
    if (type === undefined) throw notJson();
    if (encoding !== 'identity') throw new Refusal(415, 'unsupported-body', 'the body is compressed. Send it plain.');
    const meter = metered(body, places, bytes);
    meters.set(request, meter);
    return meter;
  });
  scope.setErrorHandler((error, request) => {
    meters.get(request)?.destroy();
    if (error instanceof errorCodes.FST_ERR_CTP_INVALID_MEDIA_TYPE) throw notJson();
    if (!(error instanceof errorCodes.FST_ERR_CTP_BODY_TOO_LARGE)) throw error;
    throw new Refusal(
      413,
      'body-too-large',
      `the body is over the limit of ${MAX_BODY_MIB} MiB. Send smaller batches.`,
    );
  });
}

/** Its failure leaves `body` open: destroying that would close the connection before a refusal is sent. */
function metered(body: Readable, places: Budget, bytes: Budget): Transform {
  const [place, room] = [places.borrow(), bytes.borrow()];
  place.take(1);
  const meter = new Transform({
    transform(chunk: Buffer, _, done) {
      clearImmediate(verdict);
      silence.refresh();
      try {
        room.take(chunk.length);
      } catch (error) {
        return done(error as Error);
      }
      done(null, chunk);
    },
    flush(done) {
      end();
      done();
    },
    destroy(error, done) {
      body.unpipe(meter);
      end();
      done(error);
    },
  });
  const giveUp = (cause: string) =>
    meter.destroy(
      new Refusal(408, 'body-too-slow', `${cause}, so nothing was done. Check Content-Length, and send it again.`),
    );
  const whole = setTimeout(giveUp, WHOLE_BODY_MS, `the body took over ${WHOLE_BODY_MS / 1000} s`);
  let verdict: NodeJS.Immediate | undefined;
  const silence = setTimeout(() => {
    // If this process was the one that stalled, the bytes are waiting in the socket, and come before an immediate.
    verdict = setImmediate(giveUp, `no part of the body came for ${SILENCE_MS / 1000} s`);
  }, SILENCE_MS);
  function end(): void {
    clearTimeout(whole);
    clearTimeout(silence);
    clearImmediate(verdict);
    place.repay();
    room.repay();
  }
  finished(body, (error) => {
    if (error) meter.destroy(invalidInput('body', 'body was cut short, so nothing was done. Send it again.'));
  });
  // Fastify stops listening once it has refused a body.
  return body.pipe(meter).on('error', () => {});
}

function notJson(): Refusal {
  return new Refusal(415, 'unsupported-body', 'the body must be JSON. Send Content-Type: application/json.');
}

/** Takes a gathered body from its request, and reads it as a payload is read. `take` is first told its size. */
export function takeJson(request: FastifyRequest, take: (bytes: number) => void): unknown {
  const bytes = request.body as Buffer;
  request.body = undefined;
  take(bytes.length);
  if (!isUtf8(bytes)) throw invalidInput('body', 'body is not valid UTF-8. Encode it as UTF-8.');
  const text = new TextDecoder().decode(bytes);
  if (text.trim() === '') throw invalidInput('body', 'body is empty. Send JSON.');
  try {
    return parsePayloadJson(text, MAX_DEPTH);
  } catch (error) {
    if (error instanceof RangeError) throw invalidInput('body', `body ${error.message}.`);
    throw invalidInput('body', `body is not valid JSON (${printable(messageOf(error), 120)}).`);
  }
}
