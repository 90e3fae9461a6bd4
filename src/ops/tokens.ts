/** Named tokens for the HTTP API. Each spells its namespace, so that a server knows whose table to look in. */
import { createHash, randomBytes } from 'node:crypto';
import { invalidInput, RipenError } from '../core/errors.js';
import { badValue, quote } from '../core/input/bad-input.js';
import type { Runtime } from '../runtime/context.js';
import { addToken, deleteToken } from '../store/admin/tokens.js';

const TOKEN = /^ripen_(\w+)_[0-9a-f]{48}$/;

export function digestOf(token: string): Buffer {
  return createHash('sha256').update(token).digest();
}

/** Undefined if this is not spelt as a named token. */
export function namespaceOfToken(token: string): string | undefined {
  return TOKEN.exec(token)?.[1];
}

/** Returns the token, which cannot be had again. */
export async function createToken({ db, names }: Runtime, name: string, readOnly: boolean): Promise<string> {
  if (!/^[A-Za-z0-9][\w.@-]{0,63}$/.test(name)) {
    throw badValue('name', name, 'must be 1 to 64 letters, digits, dots, dashes, underscores or @.');
  }
  const token = `ripen_${names.namespace}_${randomBytes(24).toString('hex')}`;
  if (await addToken(db, { name, digest: digestOf(token), readOnly })) return token;
  throw invalidInput('name', `there is a token named ${quote(name)}. Choose another name, or revoke that one first.`);
}

export async function revokeToken({ db, names }: Runtime, name: string): Promise<void> {
  if (await deleteToken(db, name)) return;
  const cause = `namespace "${names.namespace}" has no token named ${quote(name)}`;
  throw new RipenError('not-found', `${cause}. \`ripen token list\` names them.`);
}
