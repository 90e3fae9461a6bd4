/** What Ripen's own database knows of the services that have one of their own, and what those ask of it. */
import type { DeliveryKey } from '../../core/flow/identity.js';
import { unfiledOf } from '../flow/unfiled-marks.js';
import { byteas, texts } from '../pg/arrays.js';
import { loadGeneration } from '../pg/columns.js';
import { oneRow, type Sql } from '../pg/sql.js';
import type { OutboxFigures } from '../service/outbox.js';

export interface ServiceRow extends OutboxFigures {
  id: string;
  name: string;
  seenMs: number;
  readMs: number;
  groups: string[];
}

/** Without `figures`, it says that a relay is alive and cannot read the outbox. */
export async function reportService(sql: Sql, service: { id: string; name: string }, figures?: OutboxFigures) {
  if (!figures) {
    await sql.run('update {ns}.services set seen_ms = {ns}.now_ms() where service_id = $1', [service.id]);
    return;
  }
  await sql.run(
    `insert into {ns}.services (service_id, name, waiting, estimated, overdue_ms) values ($1, $2, $3, $4, $5)
     on conflict (service_id) do update set name = excluded.name, seen_ms = excluded.seen_ms, read_ms = excluded.read_ms,
       waiting = excluded.waiting, estimated = excluded.estimated, overdue_ms = excluded.overdue_ms`,
    [service.id, service.name, figures.waiting, figures.estimated, figures.overdueMs],
  );
}

export function readServices(sql: Sql): Promise<ServiceRow[]> {
  return sql.rows(
    `select service_id as id, name, seen_ms as "seenMs", read_ms as "readMs", waiting, estimated, overdue_ms as "overdueMs",
       array(select g.name from {ns}.groups g where g.service_id = s.service_id order by 1) as groups
     from {ns}.services s order by name, service_id`,
  );
}

export async function forgetService(sql: Sql, id: string): Promise<void> {
  await sql.run('delete from {ns}.services where service_id = $1', [id]);
}

/** Where the group's effects commit. Both are null for Ripen's own database. */
export function readGroupHome(sql: Sql, groupNo: number): Promise<{ id: string | null; name: string | null }> {
  return oneRow(
    sql,
    `select service_id as id, s.name from {ns}.groups left join {ns}.services s using (service_id) where group_no = $1`,
    [groupNo],
  );
}

export async function moveGroup(sql: Sql, groupNo: number, serviceId: string | null): Promise<void> {
  await sql.run('update {ns}.groups set service_id = $2 where group_no = $1', [groupNo, serviceId]);
}

/** The marks that these commands have left, and the watermark from the same snapshot. A cancel by tag leaves several. */
export async function readMarksLeft(sql: Sql, commands: readonly { id: string; commandId: Buffer }[]) {
  const rows = await sql.rows<{ watermarkMs: number; commandId: Buffer | null; position: Buffer }>(
    `select through_ms as "watermarkMs", m.command_id as "commandId", m.position from {ns}.marks_watermark left join (
       select m.* from unnest($1::text[], $2::bytea[]) c(name, command_id), lateral (
         select command_id, position from {ns}.marks where id = c.name and command_id = c.command_id
         union all select command_id, position from {ns}.tag_marks where tag = c.name and command_id = c.command_id
         union all ${unfiledOf('c.name')} and f.command_id = c.command_id
         union all select command_id, position from {ns}.kind_marks where command_id = c.command_id) m
     ) m on true order by m.position`,
    [texts(commands, (c) => c.id), byteas(commands, (c) => c.commandId)],
  );
  const left = rows.flatMap(({ commandId, position }) => (commandId ? { commandId, position } : []));
  return { watermarkMs: rows[0]?.watermarkMs ?? 0, left };
}

/** The deliveries of a service's groups that were due before `beforeMs`, and still wait for an attempt. */
export async function readOldPending(sql: Sql, serviceId: string, beforeMs: number, limit: number) {
  const rows = await sql.rows<DeliveryKey & { rerun: number }>(
    `select id, generation, occurrence, rerun from {ns}.pending
     where group_no = any(array(select group_no from {ns}.groups where service_id = $1)) and due_ms < $2 limit $3`,
    [serviceId, beforeMs, limit],
  );
  return rows.map((row) => ({ ...row, generation: loadGeneration(row.generation) }));
}
