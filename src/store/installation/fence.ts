/**
 * The fence of a database that a namespace is leaving. It is a trigger and not a row, because a transaction with an
 * older snapshot would not see a row, and because making it waits for the transactions that have written a command.
 */
import type { Sql, Transaction } from '../pg/sql.js';

/** The SQLSTATE with which it refuses a command. */
export const FENCED = '55R01';
export const FENCED_ADVICE =
  'is fenced, since its namespace has moved or is moving. Use the new database. To stay, run `ripen setup` on this one.';

/** `id` is a UUID, which a dump takes along. */
export async function raiseFence(tx: Transaction, id: string): Promise<void> {
  await tx.run(`create or replace function {ns}.refuse_command() returns trigger language plpgsql as $$
    begin
      raise using errcode = '${FENCED}', message = format('ripen: database "%s" ${FENCED_ADVICE}', current_database());
    end $$;
    create trigger fence before insert on {ns}.outbox_commands execute function {ns}.refuse_command('${id}')`);
}

export async function liftFence(tx: Transaction): Promise<void> {
  await tx.run('drop function {ns}.refuse_command cascade');
}

export async function findFence(sql: Sql): Promise<string | undefined> {
  const [fence] = await sql.rows<{ id: string }>(
    `select left(encode(tgargs, 'escape'), 36) as id from pg_trigger
     where tgrelid = to_regclass('{ns}.outbox_commands') and tgname = 'fence'`,
  );
  return fence?.id;
}
