/** The layouts of reminder.avsc, delivery.avsc and bundle.avsc. Object literals list fields in the schema's order. */
import { NO_GENERATION } from '../../core/flow/marks.js';
import { type Bundle, type Delivery, type Entry, LANES, type Reminder } from '../../core/model.js';
import { MISSED, readHeaders, readKind, readTags } from './content.js';
import type { Reader } from './reader.js';

export function readReminder(input: Reader): Reminder {
  return {
    id: input.string('the id'),
    kind: readKind(input),
    payload: input.present() ? input.bytes() : null,
    tags: readTags(input),
    headers: readHeaders(input),
    expiresAfterMs: input.present() ? input.long() : null,
    lane: input.symbol(LANES),
    target: input.present() ? input.string('the target') : null,
    targetKey: input.present() ? input.bytes() : null,
    dueAt: input.long(),
    commandId: input.bytes16(),
    position: input.bytes16(),
    replaces: input.boolean(),
    occurrence: input.long(),
    nextDueAt: input.present() ? input.long() : null,
    missed: input.present() ? input.symbol(MISSED) : null,
  };
}

/** Repeats `readReminder`, because one literal is much cheaper than extending or copying an object. */
export function readDelivery(input: Reader): Delivery {
  return {
    id: input.string('the id'),
    kind: readKind(input),
    payload: input.present() ? input.bytes() : null,
    tags: readTags(input),
    headers: readHeaders(input),
    expiresAfterMs: input.present() ? input.long() : null,
    lane: input.symbol(LANES),
    target: input.present() ? input.string('the target') : null,
    targetKey: input.present() ? input.bytes() : null,
    dueAt: input.long(),
    commandId: input.bytes16(),
    position: input.bytes16(),
    replaces: input.boolean(),
    occurrence: input.long(),
    nextDueAt: input.present() ? input.long() : null,
    missed: input.present() ? input.symbol(MISSED) : null,
    generation: input.present() ? input.bytes16() : NO_GENERATION,
  };
}

export function readBundle(input: Reader): Bundle {
  const lane = input.symbol(LANES);
  const entries: Entry[] = [];
  for (let count = input.block(); count > 0; count = input.block()) {
    while (count-- > 0) entries.push({ dueAt: input.long(), body: input.bytes() });
  }
  return { lane, entries };
}
