/**
 * A `run` handler that posts each reminder to one URL. Errors and logs name only the URL's origin, since the rest may
 * be a secret.
 */

import type { ClientBase } from 'pg';
import { invalidInput } from '../../core/errors.js';
import { PermanentError, RetryError } from '../../core/flow/retry.js';
import { checkFields, isRecord } from '../../core/input/bad-input.js';
import { parseDuration } from '../../core/input/duration.js';
import type { Duration } from '../../core/input/fields.js';
import { decodePayload } from '../../core/input/payload.js';
import { reminderJson } from '../../core/input/payload-json.js';
import type { DueReminder, RunContext, RunHandler } from '../handlers.js';
import { namesToPass, passedHeaders } from './webhook-headers.js';
import type { Reply } from './webhook-request.js';
import { signedHeaders, signingKeys } from './webhook-signing.js';

export interface WebhookResult {
  /** From 200 to 299. */
  status: number;
}

/** Also takes the options of a `run` handler. The default `timeout` is 30s. */
export interface WebhookOptions<Payload = unknown, Tx = ClientBase>
  extends Omit<RunHandler<Payload, WebhookResult, Tx>, 'run'> {
  /** http or https, with `user:password@` for basic auth. Undefined is refused, so `process.env.X` can be passed. */
  url: string | URL | undefined;
  /** `whsec_` and base64. With several, each request carries a signature by each. */
  secret: string | readonly string[] | undefined;
  /** The longest gap that a `Retry-After` can ask for. Default 1h. */
  maxRetryAfter?: Duration;
  /** Statuses to retry beside 408, 409, 425, 429 and 5xx, such as 401 and 404. */
  retryStatuses?: readonly number[] | undefined;
  /** The reminder's headers to send beside `traceparent`, `tracestate` and `baggage`. */
  passHeaders?: readonly string[] | undefined;
  /** The http or https URL of a proxy, with `user:password@` if it needs them. Undefined or empty for none. */
  proxy?: string | URL | undefined;
}

const RUN_OPTIONS = ['schema', 'retry', 'timeout', 'rate', 'onDead', 'guard', 'commit', 'concurrency'];
const OPTIONS = new Set(['url', 'secret', 'maxRetryAfter', 'retryStatuses', 'passHeaders', 'proxy', ...RUN_OPTIONS]);
// 409 can mean that the first request under this idempotency key is still running.
const RETRIED_BELOW_500 = [408, 409, 425, 429];
// `Retry-After: 0` must not use up every attempt in an instant.
const SHORTEST_RETRY_AFTER_MS = 1000;

/** 2xx delivers. A network fault, a timeout, 408, 409, 425, 429 and 5xx are retried. Other statuses are dead letters. */
export function webhook<Payload = unknown, Tx = ClientBase>(
  options: WebhookOptions<Payload, Tx>,
): RunHandler<Payload, WebhookResult, Tx> {
  if (!isRecord(options as unknown)) throw invalidInput('options', 'webhook needs { url, secret }.');
  checkFields(options, OPTIONS);
  const { url: address, secret, proxy: via, retryStatuses = [], passHeaders = [], ...rest } = options;
  const { maxRetryAfter = '1h', timeout = '30s', ...runOptions } = rest;
  const url = webhookUrl(address, 'url');
  const proxy = via ? webhookUrl(via, 'proxy') : undefined;
  const who = `the webhook at ${url.origin}${proxy ? `, or the proxy at ${proxy.origin},` : ''}`;
  const retried = new Set([...RETRIED_BELOW_500, ...checkStatuses(retryStatuses, 'retryStatuses')]);
  const passed = namesToPass(passHeaders, 'passHeaders');
  if (url.username && passed.has('authorization')) {
    throw invalidInput('passHeaders', "passHeaders has authorization, which would replace the URL's password.");
  }
  const keys = signingKeys(secret, 'secret');
  const capMs = parseDuration(maxRetryAfter, 'maxRetryAfter');

  async function run(reminder: DueReminder<Payload>, { idempotencyKey, signal }: RunContext): Promise<WebhookResult> {
    const { post } = await import('./webhook-request.js');
    const body = bodyOf(reminder);
    const headers = {
      ...passedHeaders(reminder.headerBytes, passed),
      'content-type': 'application/json',
      'user-agent': 'ripen',
      'idempotency-key': idempotencyKey,
      'ripen-attempt': String(reminder.attempt),
      ...signedHeaders(keys, idempotencyKey, body, Date.now()),
    };
    const reply = await post({ url, proxy }, headers, body, signal).catch((error: NodeJS.ErrnoException) => {
      const { code = error.name } = error;
      throw Object.assign(new Error(`${who} gave no answer (${code}).`), { code });
    });
    if (reply.status >= 200 && reply.status < 300) return { status: reply.status };
    throw failureOf(reply, who, retried, capMs);
  }

  return { ...runOptions, timeout, run };
}

export function webhookUrl(address: unknown, field: string): URL {
  try {
    const url = new URL(String(address));
    // Throws for a stray %, as every request would.
    decodeURIComponent(`${url.username}:${url.password}`);
    if (url.protocol === 'https:' || url.protocol === 'http:') return url;
  } catch {
    // The parser's error carries the URL.
  }
  throw invalidInput(
    field,
    `${field} must be a URL such as https://example.com/hook, with any password percent-encoded.`,
  );
}

function checkStatuses(statuses: unknown, field: string): number[] {
  if (Array.isArray(statuses) && statuses.every((each) => Number.isInteger(each) && each >= 400 && each <= 599)) {
    return statuses;
  }
  throw invalidInput(field, `${field} must list statuses from 400 to 599, such as 401 and 404.`);
}

/** The same bytes on every attempt: some receivers refuse a known idempotency key with another body. */
function bodyOf({ id, kind, dueAt, tags, payload, payloadBytes }: DueReminder): Buffer {
  // Decoded again, because a schema may have transformed `payload`.
  const scheduled = payload instanceof Uint8Array ? payload : decodePayload(payloadBytes, []);
  return Buffer.from(reminderJson({ id, kind, dueAt, tags }, { payload: scheduled, payloadBytes }));
}

/** The reply's body is left out, since it may echo the request's URL. */
function failureOf({ status, headers }: Reply, who: string, retried: ReadonlySet<number>, capMs: number): Error {
  const message = `${who} answered ${status}.`;
  if (status < 400) return new PermanentError(`${message} Redirects are not followed: give the final URL.`);
  if (status < 500 && !retried.has(status)) return new PermanentError(message);
  const askedMs = retryAfterMs(headers);
  if (Number.isNaN(askedMs)) return new Error(message);
  return new RetryError({ delay: `${Math.min(Math.max(askedMs, SHORTEST_RETRY_AFTER_MS), capMs)}ms`, message });
}

/** NaN if there is none. A date counts from the reply's own `Date`, so that the two clocks need not agree. */
function retryAfterMs({ 'retry-after': asked = '', date = '' }: Reply['headers']): number {
  return /^\d+$/.test(asked) ? Number(asked) * 1000 : httpDate(asked) - (httpDate(date) || Date.now());
}

function httpDate(text: string): number {
  // Date.parse would read almost anything, and HTTP's oldest form, which names no zone, as local time.
  if (!/^(Mon|Tue|Wed|Thu|Fri|Sat|Sun)/.test(text)) return Number.NaN;
  return Date.parse(text.endsWith('GMT') ? text : `${text} GMT`);
}
