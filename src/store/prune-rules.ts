/**
 * When a row may go. In each condition `r` is the row and `$3` the cutoff: no reminder scheduled or recorded
 * before it is still in Kafka. What Postgres holds can outlast any cutoff, so it is looked for here.
 */

/** `offset 0` keeps the lookup an index probe for each row. */
const any = (table: string, where: string) => `exists (select from {ns}.${table} o where ${where} offset 0)`;
const names = (table: string, also = 'true') => any(table, `o.id = r.id and ${also}`);
/** For the queues, which have no index on the id and are read once for all rows. */
const queued = (table: string, also = 'true') => `exists (select from {ns}.${table} o where o.id = r.id and ${also})`;

const CUTOFF = '$3::bigint';
const isOld = (row: string) => `{ns}.position_ms(${row}.position) < ${CUTOFF}`;
const GROUP_IS_GONE = '(r.group_no is not null and r.group_no not in (select group_no from {ns}.groups))';

// An occurrence is held only by itself, so that a live series does not keep its whole past.
const SAME_DUE = 'r.occurrence in (0, o.due_ms)';
const LEDGER = `r.recorded_at < (select {ns}.to_time(${CUTOFF})) and (r.outcome <> 'pending' or ${GROUP_IS_GONE})
  and not ${names('parked', SAME_DUE)} and not ${queued('outbox', SAME_DUE)}
  and not ${names('pending', 'o.occurrence = r.occurrence')}
  and not ${names('dead_letters', 'coalesce(o.occurrence, 0) = r.occurrence')}`;

const partitionOf = (row: string) => `substring(${row}.position from 7 for 2)`;
/** Within one millisecond, only the copy of a cancel by tag in the reminder's own partition decides. */
const tagStops = (mark: string, row: string) => `${row}.position < ${mark}.position
  and ({ns}.position_ms(${row}.position) < {ns}.position_ms(${mark}.position)
    or ${partitionOf(mark)} in (${partitionOf(row)}, '\\xffff'::bytea))`;

const LONG_CANCELLED = `${names('marks', `o.position > r.position and o.command_id <> r.command_id and ${isOld('o')}`)}
  or (r.tags <> '{}' and ${any('tag_marks', `o.tag = any(r.tags) and ${tagStops('o', 'r')} and ${isOld('o')}`)})
  or ${any(
    'kind_marks',
    `o.kind = r.kind and o.position > r.position and ${isOld('o')}
     and {ns}.position_ms(r.position) between o.scheduled_from_ms and o.scheduled_to_ms`,
  )}`;

const CATALOG = `${isOld('r')} and case
  when ${names('parked', 'o.command_id = r.command_id')} then false
  when r.due_ms is not null then r.due_ms < ${CUTOFF} or ${LONG_CANCELLED}
  when r.kind is null then not ${names('catalog', `o.position < r.position and o.kind is not null`)}
  when ${names('series', 'o.command_id = r.command_id and o.next_due_ms is not null')} then false
  else ${LONG_CANCELLED} or ${names('series', 'o.position < r.position')} or not ${names('ledger')} end`;

// The latest mark gives later reminders their generation, so it stays while anything names its id. An earlier one
// is needless, except that a cancel stops an occurrence's attempts and a replace does not.
const ATTEMPTED = `(${names('pending')} or ${names('dead_letters')})`;
const STOPS_AS_MUCH = `r.replaces or not o.replaces or not ${ATTEMPTED}`;
const MARKS = `r.used_ms < ${CUTOFF} and (
  ${names('marks', `o.position > r.position and o.used_ms < ${CUTOFF} and (${STOPS_AS_MUCH})`)}
  or not (${names('ledger')} or ${names('parked')} or ${names('series')} or ${ATTEMPTED}))
  and not ${queued('outbox')} and not ${queued('series_commands')}`;

// Attempts have no tags to search. But what a mark can still stop was released, and so was due, before its sweep.
const BEFORE_ALL_ATTEMPTS = `r.swept_ms < (select least(${CUTOFF},
  (select min(due_ms) from {ns}.pending), (select min(due_ms) from {ns}.dead_letters)))`;
const TAGGED = `o.tags <> '{}' and o.tags @> array[r.tag] and ${tagStops('r', 'o')}`;
const TAG_MARKS = `${BEFORE_ALL_ATTEMPTS} and not ${any('parked', TAGGED)} and not ${any('series', TAGGED)}`;

const ATTEMPT_OF_KIND = 'o.kind = r.kind and o.due_ms <= r.swept_ms';
const KIND_MARKS = `r.swept_ms < ${CUTOFF}
  and not ${any('pending', ATTEMPT_OF_KIND)} and not ${any('dead_letters', ATTEMPT_OF_KIND)}`;

const UNFINISHED = any('replay_cursors', 'o.replay_no = r.replay_no and o.next_offset < o.end_offset');

/**
 * In the order of a pass. The catalog comes before the marks, so that a cancelled reminder never looks alive again.
 * The first two find only what a group's removal left behind.
 */
export const PRUNE_RULES: readonly { table: string; where: string }[] = [
  { table: 'pending', where: `${GROUP_IS_GONE} and r.due_ms < ${CUTOFF}` },
  { table: 'dead_letters', where: `${GROUP_IS_GONE} and r.dead_ms < ${CUTOFF}` },
  { table: 'ledger', where: LEDGER },
  { table: 'catalog', where: CATALOG },
  { table: 'marks', where: MARKS },
  { table: 'tag_marks', where: TAG_MARKS },
  { table: 'kind_marks', where: KIND_MARKS },
  { table: 'cancelled_at_release', where: `r.at_ms < ${CUTOFF}` },
  { table: 'resends', where: `r.seen_ms < ${CUTOFF}` },
  { table: 'rates', where: `greatest(r.next_ms, r.queued_until_ms) < ${CUTOFF}` },
  { table: 'tallies', where: `r.last_ms < ${CUTOFF}` },
  { table: 'replays', where: `r.created_ms < ${CUTOFF} and not ${UNFINISHED}` },
];
