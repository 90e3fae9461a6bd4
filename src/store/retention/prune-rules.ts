/**
 * For each table, the condition under which the janitor may delete a row. In each, `r` is the row and `$3` is the
 * cutoff: no reminder that was scheduled or recorded before that time is still in Kafka. A reminder can wait in
 * Postgres for longer than any cutoff, as when it is parked or a dead letter, so the conditions look for those too.
 */
import { concerns } from '../delivery/delivery-rule.js';
import { isStopped, STOPS } from '../flow/mark-rule.js';
import { leastOf } from '../pg/sql.js';

/** `offset 0` keeps the lookup an index probe for each row. */
const any = (table: string, where: string) => `exists (select from {ns}.${table} o where ${where} offset 0)`;
const names = (table: string, also = 'true') => any(table, `o.id = r.id and ${also}`);
/** For a table that is often empty, which is then found once and not for each row. */
const seldomNames = (table: string, also?: string) => `(${leastOf('id', table)} is not null and ${names(table, also)})`;
/** For the queues, which have no index on the id and are read once for all rows. */
const queued = (table: string, also = 'true') => `exists (select from {ns}.${table} o where o.id = r.id and ${also})`;

const CUTOFF = '$3::bigint';
// A position begins with its time in six bytes. Comparing those spares converting each row's.
const isOld = (row: string) => `${row}.position < (select substring(int8send(greatest(${CUTOFF}, 0)) from 3))`;
const GROUP_IS_GONE = '(r.group_no is not null and r.group_no not in (select group_no from {ns}.groups))';

// An occurrence is held only by itself, so that a live series does not keep its whole past.
const SAME_DUE = concerns('r', 'o');
const LEDGER = `r.recorded_at < (select {ns}.to_time(${CUTOFF})) and (r.outcome <> 'pending' or ${GROUP_IS_GONE})
  and not ${seldomNames('parked', SAME_DUE)} and not ${queued('outbox', SAME_DUE)}
  and not ${seldomNames('unparked', SAME_DUE)}
  and not ${seldomNames('pending', 'o.occurrence = r.occurrence')}
  and not ${seldomNames('dead_letters', 'coalesce(o.occurrence, 0) = r.occurrence')}`;

const LONG_CANCELLED = isStopped('r', isOld('m'));

const CATALOG = `${isOld('r')} and case
  when ${seldomNames('parked', 'o.command_id = r.command_id')} then false
  when ${seldomNames('reused_ids')} then ${LONG_CANCELLED}
  when r.due_ms is null and r.kind is not null and ${names('series_revisions', `o.position > r.position and ${isOld('o')}`)} then true
  when r.due_ms is not null then r.due_ms < ${CUTOFF} or ${LONG_CANCELLED}
  when r.kind is null then not ${names('catalog', `o.position < r.position and o.kind is not null`)}
  when ${names('series', 'o.command_id = r.command_id and o.next_due_ms is not null')} then false
  else ${LONG_CANCELLED} or ${names('series', 'o.position < r.position')} or not ${names('ledger')} end`;

// The latest mark gives later reminders their generation, so it stays while anything names its id. An earlier one
// is needless, except that a cancel stops an occurrence's attempts and a chain of retries, and a replace does not.
// A handler's replace of its own id stops no attempt at all.
const ATTEMPTED = `(${names('pending')} or ${names('dead_letters')})`;
const STOPS_AS_MUCH = `(r.replaces and (r.continues or not o.continues)) or not o.replaces or not (${ATTEMPTED} or ${names('parked')})`;
const MARKS = `r.used_ms < ${CUTOFF} and (
  ${names('marks', `o.position > r.position and o.used_ms < ${CUTOFF} and (${STOPS_AS_MUCH})`)}
  or not (${names('ledger')} or ${names('parked')} or ${names('series')} or ${ATTEMPTED}))
  and not ${queued('outbox')} and not ${queued('series_commands')}`;

// Attempts have no tags to search. But what a mark can still stop was released, and so was due, before its sweep.
const BEFORE_ALL_ATTEMPTS = `(select least(${CUTOFF},
  (select min(due_ms) from {ns}.pending), (select min(due_ms) from {ns}.dead_letters)))`;
const TAGGED = STOPS.tag_marks('copy', 'o');
// The copies of a cancel by tag go together. Without its own partition's, a reminder would be judged by a later one.
const COPIES = '{ns}.tag_marks copy where copy.tag = r.tag and copy.command_id = r.command_id';
const TAG_MARKS = `r.swept_ms < ${BEFORE_ALL_ATTEMPTS} and not exists (select from ${COPIES}
  and (not copy.swept or copy.swept_ms >= ${BEFORE_ALL_ATTEMPTS} or ${any('parked', TAGGED)} or ${any('series', TAGGED)})
  offset 0)`;

const ATTEMPT_OF_KIND = 'o.kind = r.kind and o.due_ms <= r.swept_ms';
const KIND_MARKS = `r.swept_ms < ${CUTOFF}
  and not ${any('pending', ATTEMPT_OF_KIND)} and not ${any('dead_letters', ATTEMPT_OF_KIND)}`;

// Without its move, a copy with an earlier due time would fire. A resent one may be parked, or have just left there.
const MOVES = `greatest(r.moved_ms, r.due_ms) < ${CUTOFF} and not ${names('parked')} and not ${names('unparked')}
  and not ${queued('outbox')} and not ${queued('ordered')} and not ${names('catalog')}`;

// A conflict that was discarded must not come back when its reminder falls due.
const DISCARDED = `r.discarded_ms < ${CUTOFF} and not ${names('catalog', `r.source = 'command/' || encode(o.command_id, 'hex')`)}`;

const UNFINISHED = any('replay_cursors', 'o.replay_no = r.replay_no and o.next_offset < o.end_offset');

interface PruneRule {
  table: string;
  where: string;
  /** The `ctid` of each row that goes with `r`, where that is not `r` alone. Nothing may still update those rows. */
  rows?: string;
}

/**
 * In the order of a pass. The catalog comes before the marks, so that a cancelled reminder never looks alive again.
 * The first two find only what a group's removal left behind.
 */
export const PRUNE_RULES: readonly PruneRule[] = [
  { table: 'pending', where: `${GROUP_IS_GONE} and r.due_ms < ${CUTOFF}` },
  { table: 'dead_letters', where: `${GROUP_IS_GONE} and r.dead_ms < ${CUTOFF}` },
  { table: 'unparked', where: `r.due_ms < ${CUTOFF}` },
  { table: 'ledger', where: LEDGER },
  { table: 'reused_ids', where: `r.check_ms < ${CUTOFF}` },
  { table: 'catalog', where: CATALOG },
  { table: 'series_revisions', where: isOld('r') },
  { table: 'series_skips', where: `r.recorded_ms < ${CUTOFF}` },
  { table: 'marks', where: MARKS },
  { table: 'tag_marks', where: TAG_MARKS, rows: `unnest(array(select copy.ctid from ${COPIES}))` },
  { table: 'kind_marks', where: KIND_MARKS },
  { table: 'moves', where: MOVES },
  { table: 'cancelled_at_release', where: `r.at_ms < ${CUTOFF}` },
  { table: 'discarded', where: DISCARDED },
  { table: 'resends', where: `r.seen_ms < ${CUTOFF}` },
  { table: 'imported_rows', where: `r.seen_ms < ${CUTOFF}` },
  { table: 'restamps', where: `greatest(r.stamp_ms, r.at_ms) < ${CUTOFF}` },
  { table: 'rates', where: `greatest(r.next_ms, r.queued_until_ms) < ${CUTOFF}` },
  { table: 'tallies', where: `r.last_ms < ${CUTOFF}` },
  { table: 'owed', where: `r.dismissed and r.to_ms < ${CUTOFF}` },
  { table: 'replays', where: `r.created_ms < ${CUTOFF} and not ${UNFINISHED}` },
];
