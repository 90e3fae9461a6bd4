/**
 * Puts a Postgres session back as it was found, after handlers have used it.
 *
 * A session that Ripen opened itself was found bare, so everything is reset. Any other has state that is not Ripen's:
 * a pooler's `connect_query`, a pool's `connect` listener or another client of the pooler may have set it up. There
 * only what a handler may have changed is undone. Postgres cannot list custom settings, such as `app.tenant`, so
 * settings are found by name: in the handler's statements, and in the bodies of the database's functions.
 */

/** Finds a setting's name in SQL. Postgres and JavaScript read it alike. */
const SETS = String.raw`(?:set_config\s*\(\s*'|(?:^|[;$'/]|\n\s*--[^\n]*|\s(?:begin|then|else|loop)|^begin)\s*(?:re)?set\s+(?:(?:local|session)\s+)?)([a-z_"][\w."]*)`;
const SETS_BY_PARAMETER = /set_config\s*\(\s*\$(\d+)/gi;

/** The settings that Ripen gives each of its transactions. Once it has, what they were can no longer be read. */
const RIPENS_OWN = ['statement_timeout', 'idle_in_transaction_session_timeout', 'jit', 'synchronous_commit'];

/** What the special forms of SET and RESET stand for, by their first word. */
const FORMS = new Map([
  ['authorization', ['session_authorization', 'role']],
  ['time', ['timezone']],
  ['schema', ['search_path']],
  ['names', ['client_encoding']],
  ['xml', ['xmloption']],
  ['characteristics', ['isolation', 'read_only', 'deferrable'].map((mode) => `default_transaction_${mode}`)],
  ['all', ['search_path', 'timezone', ...RIPENS_OWN]],
]);

const UNLOCK = 'select pg_catalog.pg_advisory_unlock_all()';
const DEALLOCATE = `do $$ declare one text; begin
  for one in select name from pg_catalog.pg_prepared_statements where from_sql loop execute pg_catalog.format('deallocate %I', one); end loop;
end $$`;

/** State that can only be cleared whole, and how to ask for it. It is left alone if the session came with any. */
const HELD = new Map([
  ['close all', 'pg_catalog.pg_cursors where is_holdable'],
  ['unlisten *', 'pg_catalog.pg_listening_channels()'],
  [UNLOCK, `pg_catalog.pg_locks where locktype = 'advisory' and pid = pg_catalog.pg_backend_pid()`],
  [
    'discard temp',
    `pg_catalog.pg_depend where refclassid = 'pg_catalog.pg_namespace'::regclass and refobjid = pg_catalog.pg_my_temp_schema()`,
  ],
  [DEALLOCATE, 'pg_catalog.pg_prepared_statements where from_sql'],
]);

/** An array of the names that the database's own functions set. It leaves out what the role may not read. */
export const SET_BY_FUNCTIONS = `array(
  select distinct lower(found[1]) from pg_catalog.pg_proc, pg_catalog.regexp_matches(prosrc, $sets$${SETS}$sets$, 'gi') found
  where oid >= 16384 and (found[1] like '%.%' or lower(found[1]) in (select lower(name) from pg_catalog.pg_settings)))`;

export interface Found {
  /** For each setting that was asked after, the statement that gives it that value again. JSON, as text. */
  restore: string;
  /** In the order of `HELD`. */
  holds?: boolean[];
}

/** One transaction's use of a session. */
export class Session {
  readonly #restore = new Map<string, string>();
  /** The settings that may have changed. Undefined in Ripen's own session. */
  readonly #suspects: Set<string> | undefined;
  #clearing = [...HELD.keys()];

  /** `setByFunctions` is undefined for a session that Ripen opened itself. */
  constructor(setByFunctions: readonly string[] | undefined) {
    this.#suspects = setByFunctions && new Set(setByFunctions.flatMap(settingsOf));
  }

  /** The query to make before anything is changed, if there is one. Its row goes to `note`. */
  get survey(): string | undefined {
    if (!this.#suspects) return undefined;
    const holds = Array.from(HELD.values(), (rows) => `exists (select from ${rows})`);
    return `select ${restoring([...RIPENS_OWN, ...this.#suspects])}, array[${holds}] as holds`;
  }

  /** Takes note of a statement that is about to run. Returns the query to make first, if there is one. */
  expect(text: string, values: readonly unknown[] | undefined): string | undefined {
    if (!this.#suspects) return undefined;
    const written = Array.from(text.matchAll(new RegExp(SETS, 'gi')), ([, name]) => name);
    const passed = Array.from(text.matchAll(SETS_BY_PARAMETER), ([, place]) => values?.[Number(place) - 1]);
    const names = [...written, ...passed].flatMap(settingsOf);
    for (const name of names) this.#suspects.add(name);
    const unknown = names.filter((name) => !this.#restore.has(name));
    return unknown.length > 0 ? `select ${restoring(unknown)}` : undefined;
  }

  note({ restore, holds }: Found): void {
    for (const [name, statement] of Object.entries<string>(JSON.parse(restore))) this.#restore.set(name, statement);
    if (holds) this.#clearing = this.#clearing.filter((_, index) => !holds[index]);
  }

  /** What DISCARD ALL does, which cannot itself run in a transaction. Behind a pooler, after the transaction is too late. */
  reset(hasPrepared: boolean): string[] {
    // Who the session is decides what it may set, and a change of its user also ends its role.
    const names = new Set(['session_authorization', 'role', ...(this.#suspects ?? [])]);
    const settings = this.#suspects
      ? [...names].flatMap((name) => (this.#suspects?.has(name) && this.#restore.get(name)) || [])
      : ['set session authorization default', 'reset role', 'reset all'];
    const clearing = this.#clearing.filter((statement) => hasPrepared || statement !== DEALLOCATE);
    return [...settings, ...clearing, 'discard sequences'];
  }

  /** For what a rollback does not undo. */
  afterRollback(hasPrepared: boolean): string[] {
    const lasts = (statement: string) => statement === UNLOCK || (hasPrepared && statement === DEALLOCATE);
    return [...this.#clearing.filter(lasts), 'discard sequences'];
  }
}

/** The settings that SQL changes by this name. Those of the transaction end with it, and cannot be set back. */
function settingsOf(name: unknown): string[] {
  const word = typeof name === 'string' ? name.toLowerCase().replaceAll('"', '') : '';
  if (!/^(?!transaction_|transaction$|constraints$)[a-z_][\w.]*$/.test(word)) return [];
  return FORMS.get(word) ?? [word];
}

/** The column `restore`. A custom setting reads as null until it is first set, and as empty once it is reset. */
function restoring(names: readonly string[]): string {
  const statement = `select pg_catalog.set_config(%1$L, %2$L, false) where pg_catalog.current_setting(%1$L, true) <> %2$L`;
  return `(select pg_catalog.json_object_agg(name, pg_catalog.format('${statement}', name, coalesce(pg_catalog.current_setting(name, true), '')))
    from pg_catalog.unnest('{${names}}'::text[]) name)::text as restore`;
}
