/** One description of an operation serves the router, the validation and the OpenAPI document. */
import { z } from '#zod';
import { invalidInput } from '../core/errors.js';
import { printable } from '../core/input/bad-input.js';

export interface Call<Query> {
  /** The path's `{id}` or `{group}`, decoded. */
  id: string;
  query: Query;
  body: unknown;
  /** The caller, as the audit trail names it. */
  who: string;
  /** For an endpoint that waits: aborts when its caller has gone, or the server is stopping. */
  ended: AbortSignal;
}

export interface Endpoint<Query extends z.ZodObject = z.ZodObject> {
  name: string;
  method: 'GET' | 'POST' | 'PUT' | 'PATCH' | 'DELETE';
  /** May end in `{id}`, or have a `{group}`. */
  path: string;
  summary: string;
  query: Query;
  /** `handle` checks the body against this, with `validate`. */
  body?: z.ZodType;
  status: 200 | 202;
  answer: z.ZodType;
  /** How long it may wait on purpose, as a long poll does. */
  waitsMs?: number;
  /** Resolves with the answer, or with its JSON text. */
  handle(call: Call<z.output<Query>>): Promise<unknown>;
}

export const NO_QUERY = z.strictObject({});

/** Infers the type of `handle`'s query. */
export function endpoint<Query extends z.ZodObject>(description: Endpoint<Query>): Endpoint {
  return description;
}

/** Throws `invalid-input` for the first fault. `whole` names the value itself. */
export function validate<Schema extends z.ZodType>(schema: Schema, value: unknown, whole: string): z.output<Schema> {
  const result = schema.safeParse(value);
  if (result.success) return result.data;
  const issue = result.error.issues[0] as z.core.$ZodIssue;
  if (issue.code === 'unrecognized_keys') {
    const field = printable([...issue.path, issue.keys[0]].join('.'), 200);
    const known = schema instanceof z.ZodObject && issue.path.length === 0 ? Object.keys(schema.shape) : [];
    const wayOut = known.length > 0 ? `The ${whole} takes: ${known.join(', ')}.` : 'Leave it out.';
    throw invalidInput(field, `${field} is not known here. ${wayOut}`);
  }
  const field = printable(issue.path.join('.'), 200) || whole;
  throw invalidInput(field, `${field}: ${issue.message}.`);
}
