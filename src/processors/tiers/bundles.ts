import type { Bundle } from '../../core/model.js';
import type { Claim, InRecord } from '../../kafka/types.js';
import type { Running } from '../../runtime/context.js';
import { keepTrying } from '../../runtime/loops.js';
import { decoded, reportDead, unreadableLetter } from '../../runtime/reading.js';
import { addDeadLetters, type DeadLetter } from '../../store/delivery/dead-letters.js';
import { Unreadable } from '../../wire/types.js';

/** The bundles in a delay topic's records. What cannot be read is a dead letter by the time this resolves. */
export async function openBundles(rt: Running, stage: string, claim: Claim, records: readonly InRecord[]) {
  const bundles: Bundle[] = [];
  const dead: DeadLetter[] = [];
  for (const record of records) {
    const bundle = record.unreadable
      ? new Unreadable(record.unreadable)
      : await decoded(rt, claim.topic, () => rt.wire.decodeBundle(record.value));
    if (bundle instanceof Unreadable) dead.push(unreadableLetter(stage, claim, record, bundle.reason));
    else bundles.push(bundle);
  }
  await writeDeadLetters(rt, stage, dead);
  return bundles;
}

export async function writeDeadLetters(rt: Running, stage: string, dead: readonly DeadLetter[]): Promise<void> {
  if (dead.length === 0) return;
  await keepTrying(rt, 'write dead letters', () => rt.db.transaction((tx) => addDeadLetters(tx, dead)));
  reportDead(rt, stage, dead);
}
