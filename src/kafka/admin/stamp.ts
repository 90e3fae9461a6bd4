/**
 * Kafka takes a commit from anyone, and keeps it under a topic's name. So the note (the metadata string) of each of
 * Ripen's commits is stamped with:
 *
 * - the schema version, which tells it from the commit of a stray consumer, of Kafka's tools or of an outdated process;
 * - the topic's id, so that a late commit does not count in a new topic of that name;
 * - the leader epoch, by which the next owner notices a log that has lost its end;
 * - when it was saved in Postgres, which dates the loss if Postgres later knows nothing of it.
 */
import type { Commit, Committed } from '../types.js';

const STAMPED = /^ripen (\d+) (\S*) (\d*) (\d*) (.*)$/s;
/** Commits that name no version have the id as a decimal fraction after the note. Idle groups still hold such. */
const WITH_FRACTION = /^(.*)\.0{8}(\d{39})$/s;

export function stamp({ metadata, topicId = '', leaderEpoch, savedMs }: Commit, schemaVersion: number): string {
  return `ripen ${schemaVersion} ${topicId} ${leaderEpoch ?? ''} ${savedMs ?? ''} ${metadata}`;
}

/** `topicId` is left out where the stamp names none. */
export function unstamp(committed: Committed): Commit {
  const [, version, topicId, epoch, saved, note] = STAMPED.exec(committed.metadata) ?? [];
  if (note !== undefined) {
    const [leaderEpoch, savedMs] = [epoch, saved].map((digits) => (digits ? Number(digits) : undefined));
    return {
      ...committed,
      metadata: note,
      topicId: topicId || undefined,
      schemaVersion: Number(version),
      leaderEpoch,
      savedMs,
    };
  }
  const [, metadata, digits] = WITH_FRACTION.exec(committed.metadata) ?? [];
  if (metadata === undefined || digits === undefined) return committed;
  const hex = BigInt(digits).toString(16).padStart(32, '0');
  return { ...committed, metadata, topicId: Buffer.from(hex, 'hex').toString('base64url') };
}

/** Undefined if the offset counts in another topic than `topicId`. */
export function inTopic<Offset extends Committed>(offset: Offset, topicId: string | undefined): Offset | undefined {
  return topicId === undefined || (offset.topicId ?? topicId) === topicId ? { ...offset, topicId } : undefined;
}
