/**
 * By default, a role's `search_path` begins with the schema of the role's own name. If that is Ripen's schema, its
 * `ledger` and `groups` hide the application's, and the application's new tables are created among them.
 */
import { RipenError } from '../../core/errors.js';
import { oneRow, type Sql } from '../pg/sql.js';

const SHADOWS = `exists (
  select from pg_roles r, pg_database d, pg_settings p
  where r.oid = to_regrole('{ns}') and d.datname = current_database() and p.name = 'search_path'
    and has_database_privilege(r.oid, d.oid, 'connect')
    and coalesce(
      case when r.rolname = current_user then p.setting end,
      (select one from pg_db_role_setting, unnest(setconfig) one
       where starts_with(one, 'search_path=') and setrole in (0, r.oid) and setdatabase in (0, d.oid)
       order by setrole desc, setdatabase desc limit 1),
      case when p.source in ('configuration file', 'command line') then p.setting else p.boot_val end
    ) like '%$user%')`;

export function describeShadowing(namespace: string): { message: string; fix: string } {
  return {
    message: `role "${namespace}" has the name of the namespace, so Ripen's tables come first in its search_path: they hide an application's, and its new tables land among them.`,
    fix: `Run ALTER ROLE "${namespace}" SET search_path = public, or choose another RIPEN_NAMESPACE for a new installation.`,
  };
}

export async function isShadowing(sql: Sql): Promise<boolean> {
  return (await oneRow<{ shadows: boolean }>(sql, `select ${SHADOWS} as shadows`)).shadows;
}

/** Call before a database gets its first tables. */
export async function refuseShadowing(sql: Sql, namespace: string): Promise<void> {
  if (await isShadowing(sql)) throw new RipenError('invalid-settings', refusal(namespace));
}

/** The same, for a printed script. */
export function shadowingScript(namespace: string): string {
  return `do $check$ begin\n  if ${SHADOWS} then\n    raise exception $said$${refusal(namespace)}$said$;\n  end if;\nend $check$;`;
}

function refusal(namespace: string): string {
  const { message, fix } = describeShadowing(namespace);
  return `${message} ${fix}`;
}
