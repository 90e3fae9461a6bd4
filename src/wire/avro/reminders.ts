/** The layouts of reminder.avsc, delivery.avsc and bundle.avsc. Fields are read in the schema's order. */
import { NO_GENERATION } from '../../core/flow/marks.js';
import { type Bundle, type Delivery, type Entry, LANES, type Reminder } from '../../core/model.js';
import { MISSED, readHeaders, readKind, readTags } from './content.js';
import type { Reader } from './reader.js';

/** A class, since these are made by the batch: see "Objects of a batch" in ARCHITECTURE.md. */
class StoredReminder implements Reminder {
  declare id: Reminder['id'];
  declare kind: Reminder['kind'];
  declare payload: Reminder['payload'];
  declare tags: Reminder['tags'];
  declare headers: Reminder['headers'];
  declare expiresAfterMs: Reminder['expiresAfterMs'];
  declare lane: Reminder['lane'];
  declare target: Reminder['target'];
  declare targetKey: Reminder['targetKey'];
  declare dueAt: Reminder['dueAt'];
  declare commandId: Reminder['commandId'];
  declare position: Reminder['position'];
  declare replaces: Reminder['replaces'];
  declare occurrence: Reminder['occurrence'];
  declare nextDueAt: Reminder['nextDueAt'];
  declare missed: Reminder['missed'];

  constructor(input: Reader) {
    this.id = input.string('the id');
    this.kind = readKind(input);
    this.payload = input.present() ? input.bytes() : null;
    this.tags = readTags(input);
    this.headers = readHeaders(input);
    this.expiresAfterMs = input.present() ? input.long() : null;
    this.lane = input.symbol(LANES);
    this.target = input.present() ? input.string('the target') : null;
    this.targetKey = input.present() ? input.bytes() : null;
    this.dueAt = input.long();
    this.commandId = input.bytes16();
    this.position = input.bytes16();
    this.replaces = input.boolean();
    this.occurrence = input.long();
    this.nextDueAt = input.present() ? input.long() : null;
    this.missed = input.present() ? input.symbol(MISSED) : null;
  }
}

class StoredDelivery extends StoredReminder implements Delivery {
  declare generation: Buffer;

  constructor(input: Reader) {
    super(input);
    this.generation = input.present() ? input.bytes16() : NO_GENERATION;
  }
}

export const readReminder = (input: Reader): Reminder => new StoredReminder(input);

export const readDelivery = (input: Reader): Delivery => new StoredDelivery(input);

export function readBundle(input: Reader): Bundle {
  const lane = input.symbol(LANES);
  const entries: Entry[] = [];
  for (let count = input.block(); count > 0; count = input.block()) {
    while (count-- > 0) entries.push({ dueAt: input.long(), body: input.bytes() });
  }
  return { lane, entries };
}
