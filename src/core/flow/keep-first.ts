/**
 * `keepFirst`: a reminder that gives way, without a word, if its id is in use. It travels as a reserved header, so a
 * reminder without it stores nothing for it, and whatever keeps a reminder's headers keeps it.
 */
import type { Content, Header } from '../model.js';

export const KEEP_FIRST_HEADER = 'ripen-keep-first';

const HEADER: Readonly<Header> = Object.freeze({ name: KEEP_FIRST_HEADER, value: Buffer.from('true') });

const isFlag = ({ name }: Header): boolean => name === KEEP_FIRST_HEADER;

export function keepsFirst({ headers }: Pick<Content, 'headers'>): boolean {
  return headers.some(isFlag);
}

/** `headers`, with the flag at their head if it is set. */
export function withKeepFirst(headers: readonly Header[], isSet: boolean): readonly Header[] {
  return isSet ? [HEADER, ...headers] : headers;
}
