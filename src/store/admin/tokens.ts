/** A namespace's named tokens. Only their digests are stored. */
import type { Sql } from '../pg/sql.js';

export interface TokenRow {
  name: string;
  digest: Buffer;
  readOnly: boolean;
  createdMs: number;
}

export function readTokens(sql: Sql): Promise<TokenRow[]> {
  return sql.rows(
    'select name, digest, read_only as "readOnly", created_ms as "createdMs" from {ns}.tokens order by name',
  );
}

/** False if the name is taken. */
export async function addToken(sql: Sql, { name, digest, readOnly }: Omit<TokenRow, 'createdMs'>): Promise<boolean> {
  const text = 'insert into {ns}.tokens (name, digest, read_only) values ($1, $2, $3) on conflict do nothing';
  return (await sql.run(text, [name, digest, readOnly])) > 0;
}

/** False if there is none of that name. */
export async function deleteToken(sql: Sql, name: string): Promise<boolean> {
  return (await sql.run('delete from {ns}.tokens where name = $1', [name])) > 0;
}
