/** The files in `migrations/`. Imports no driver, because a producer's Kafka client is told their version too. */
import packageFiles from '#package-files';

export interface Migration {
  file: string;
  version: number;
  text: string;
}

let migrations: Migration[] | undefined;

export function readMigrations(folder: 'migrations' | 'migrations/service'): Migration[] {
  return Object.entries(packageFiles(folder))
    .filter(([file]) => file.endsWith('.sql'))
    .map(([file, text]) => ({ file, version: Number.parseInt(file, 10), text }))
    .sort((a, b) => a.version - b.version);
}

/** Those of Ripen's own database. */
export function listMigrations(): readonly Migration[] {
  migrations ??= readMigrations('migrations');
  return migrations;
}

/** The version of the schema that this Ripen is written for. */
export function schemaVersion(): number {
  return listMigrations().at(-1)?.version ?? 0;
}

/** A query for the `oid` and `relname` of Ripen's tables. An application may have put others in the schema. */
export function ownTables(): string {
  const named = listMigrations().flatMap(({ text }) => [...text.matchAll(/(?:table \{ns\}\.|rename to )(\w+)/g)]);
  return `select oid, relname from pg_class where relnamespace = '{ns}'::regnamespace and relkind = 'r'
    and relname = any ('{${[...new Set(named.map(([, name]) => name))]}}')`;
}
