import { inNamespace } from '../pg/sql.js';

/** The SQL that lets an existing role run Ripen, and neither create nor alter anything. */
export function grantScript(namespace: string, role: string): string {
  return grantsTo(namespace, role, [
    'grant usage on schema {ns} to',
    'grant select, insert, update, delete on all tables in schema {ns} to',
    'grant execute on all functions in schema {ns} to',
    'revoke insert, update, delete on {ns}.migrations from',
  ]);
}

/** The same for a team whose namespace someone else serves. It may add to the audit trail, and not rewrite that. */
export function teamGrants(namespace: string, role: string): string {
  const audit = grantsTo(namespace, role, [
    'revoke insert, update, delete on {ns}.audit from',
    'grant insert (at_ms, confirmed, who, via, action, id, tag, details) on {ns}.audit to',
  ]);
  return `${grantScript(namespace, role)}\n${audit}`;
}

/** Ends each statement with the role. */
export function grantsTo(namespace: string, role: string, statements: readonly string[]): string {
  const grantee = `"${role.replaceAll('"', '""')}"`;
  return statements.map((statement) => `${inNamespace(statement, namespace)} ${grantee};`).join('\n');
}
