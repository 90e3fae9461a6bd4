-- From a command to its release. {ns} stands for the namespace's schema.
-- Times named *_ms are epoch milliseconds. A position is 16 bytes that sort in command order.
-- Ids use the "C" collation: it is the fastest, and no library upgrade can reorder its indexes.

create function {ns}.now_ms() returns bigint language sql stable parallel safe
  as $$ select floor(date_part('epoch', statement_timestamp()) * 1000)::bigint $$;

create function {ns}.to_time(ms bigint) returns timestamptz language sql stable parallel safe
  as $$ select timestamptz 'epoch' + ms * interval '1 millisecond' $$;

create function {ns}.position_ms(at bytea) returns bigint language sql immutable parallel safe
  as $$ select ('x' || encode(substring(at for 6), 'hex'))::bit(48)::bigint $$;

create table {ns}.installation (
  singleton boolean primary key default true check (singleton),
  tiers_ms bigint[] not null,
  retired_ms bigint[] not null,
  horizon_ms bigint not null,
  -- A reminder that entered the tiers under an earlier, longer horizon may still be there.
  longest_horizon_ms bigint not null,
  uses_registry boolean not null,
  -- Ledger rows recorded before this may be gone, so no replay may reach further back.
  pruned_before_ms bigint not null default 0,
  scanned_ms bigint,
  scan_took_ms bigint,
  scan_every_ms bigint
);

create table {ns}.schemas (
  fingerprint bytea primary key,
  name text not null,
  format integer not null,
  definition text not null
);

-- Every cancel and replace up to applied_through_ms is in the marks. Partition -1 is the outbox.
create table {ns}.watermarks (
  partition integer primary key,
  applied_through_ms bigint not null
) with (fillfactor = 10);

create table {ns}.marks (
  id text collate "C" not null,
  command_id bytea not null,
  position bytea not null,
  replaces boolean not null,
  due_ms bigint,
  -- When it was written, or last gave a delivery its generation.
  used_ms bigint not null,
  primary key (id, command_id)
);
create index on {ns}.marks (id, position);

create table {ns}.tag_marks (
  tag text collate "C" not null,
  command_id bytea not null,
  partition integer not null,
  position bytea not null,
  -- Whether the parked reminders and series that it cancels have been deleted.
  swept boolean not null default false,
  swept_ms bigint,
  primary key (tag, command_id, partition)
);
create index on {ns}.tag_marks (position) where not swept;

create table {ns}.kind_marks (
  command_id bytea primary key,
  kind text collate "C" not null,
  position bytea not null,
  scheduled_from_ms bigint not null,
  scheduled_to_ms bigint not null,
  swept boolean not null default false,
  swept_ms bigint
);

-- Reminders that release dropped for a cancel too close to the due time to be sure of.
create table {ns}.cancelled_at_release (
  id text collate "C" not null,
  command_id bytea not null,
  occurrence bigint not null,
  at_ms bigint not null default {ns}.now_ms(),
  primary key (id, command_id, occurrence)
);

-- The first position seen under a caller's own command id, or an imported file's key.
create table {ns}.resends (
  resend_key bytea primary key,
  position bytea not null,
  seen_ms bigint not null default {ns}.now_ms()
);

create table {ns}.parked (
  due_ms bigint not null,
  id text collate "C" not null,
  command_id bytea not null,
  position bytea not null,
  kind text collate "C" not null,
  tags text[] collate "C" not null,
  lane text not null,
  body bytea not null,
  primary key (id, command_id)
);
create index on {ns}.parked (due_ms);
create index on {ns}.parked using gin (tags) where tags <> '{}';

-- Declarations wait here until the watermark passes them, so that they apply in order across partitions.
create table {ns}.series_commands (
  position bytea not null,
  command_id bytea not null,
  id text collate "C" not null,
  replaces boolean not null,
  rule text not null,
  body bytea not null,
  primary key (position, command_id)
);
create index on {ns}.series_commands (position) where replaces;

-- An ended series keeps its row, with no next_due_ms, so that declaring it again changes nothing.
create table {ns}.series (
  next_due_ms bigint,
  next_index bigint,
  id text collate "C" primary key,
  command_id bytea not null,
  position bytea not null,
  kind text collate "C" not null,
  tags text[] collate "C" not null,
  rule text not null,
  body bytea not null
);
create index on {ns}.series (next_due_ms) where next_due_ms is not null;
create index on {ns}.series using gin (tags) where tags <> '{}';

-- Commands written in callers' transactions, each row as it would stand on the schedule topic.
create table {ns}.outbox_commands (
  at_ms bigint not null default floor(date_part('epoch', clock_timestamp()) * 1000)::bigint,
  seq bigint generated always as identity,
  key bytea,
  value bytea,
  headers jsonb not null,
  primary key (at_ms, seq)
);

-- Reminders on their way from Postgres to the tiers.
create table {ns}.outbox (
  seq bigint generated always as identity,
  due_ms bigint not null,
  added_ms bigint not null default {ns}.now_ms(),
  id text collate "C" not null,
  lane text not null,
  body bytea not null,
  primary key (lane, due_ms, seq)
);

create view {ns}.watermark as
select least(
  (select min(applied_through_ms) from {ns}.watermarks),
  -- A replace by a series leaves its mark only when it is applied.
  (select {ns}.position_ms(position) - 1 from {ns}.series_commands where replaces order by position limit 1)
) as through_ms;
