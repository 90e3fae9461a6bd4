import type { Reminder } from '../../core/model.js';
import { commandSource, type DeadLetter } from '../../store/delivery/dead-letters.js';
import type { Stored } from '../../store/flow/parked.js';
import { Unreadable, type Wire } from '../../wire/types.js';

/** Decodes the patterns of stored series or declarations. A damaged row becomes a dead letter, and stops no other. */
export async function withPatterns<Row extends { id: string; body: Buffer }>(
  wire: Wire,
  stage: string,
  rows: readonly Row[],
): Promise<{ readable: (Row & { pattern: Reminder })[]; dead: (DeadLetter & { id: string })[] }> {
  const readable: (Row & { pattern: Reminder })[] = [];
  const dead: (DeadLetter & { id: string })[] = [];
  (await wire.decodeReminders(rows.map((row) => row.body))).forEach((pattern, index) => {
    const row = rows[index] as Row;
    if (pattern instanceof Unreadable) {
      const record = { key: null, value: row.body, headers: [] };
      dead.push({ source: `series/${row.id}`, stage, reason: 'unreadable', error: pattern.reason, id: row.id, record });
    } else readable.push({ ...row, pattern });
  });
  return { readable, dead };
}

export function conflictLetter(stage: string, { reminder, body }: Stored, error: string): DeadLetter {
  const { id, kind, commandId } = reminder;
  const record = { key: null, value: body, headers: [] };
  return {
    source: commandSource(commandId),
    stage,
    reason: 'id-conflict',
    error,
    id,
    kind,
    record,
    about: reminder,
  };
}
