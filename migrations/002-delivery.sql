-- From `ready` to each group's outcome.

create table {ns}.groups (
  group_no integer generated always as identity primary key,
  name text not null unique,
  paused boolean not null default false,
  -- Set by the janitor while the group has yet to read records that are older than the history.
  blocks_cleanup boolean not null default false,
  created_ms bigint not null default {ns}.now_ms(),
  seen_ms bigint not null default {ns}.now_ms()
);

-- The kinds that a group handles. A row that is not `handled` only pauses a kind that '*' covers.
create table {ns}.group_kinds (
  group_no integer not null references {ns}.groups on delete cascade,
  kind text collate "C" not null,
  handled boolean not null default true,
  paused boolean not null default false,
  primary key (group_no, kind)
);

-- What a group met that left no ledger row: 'duplicate' or 'passed_over'.
create table {ns}.tallies (
  group_no integer not null references {ns}.groups on delete cascade,
  kind text collate "C" not null,
  event text not null,
  total bigint not null,
  last_ms bigint not null,
  primary key (group_no, kind, event)
);

-- Kafka forgets an idle group's offsets. `reader` is the Kafka group id.
create table {ns}.offsets (
  reader text not null,
  topic text not null,
  partition integer not null,
  next_offset bigint not null,
  metadata text not null,
  primary key (reader, topic, partition)
);

-- One index and no foreign key: this table's insert rate is the delivery rate. A zero generation is stored empty.
create table {ns}.ledger (
  occurrence bigint not null,
  due_ms bigint not null,
  recorded_at timestamptz not null,
  group_no integer not null,
  attempts integer not null,
  rerun integer not null,
  id text collate "C" not null,
  generation bytea not null,
  command_id bytea not null,
  kind text collate "C" not null,
  outcome text not null,
  primary key (id, group_no, occurrence, generation)
);

create view {ns}.deliveries as
select g.name as group_name, l.id, l.kind, encode(k.generation, 'hex') as generation, l.occurrence,
  left(encode(sha256(k.generation || int8send(l.occurrence) || int4send(l.rerun) || convert_to(l.id, 'UTF8')), 'hex'), 32)
    as idempotency_key,
  {ns}.to_time(l.due_ms) as due_at, l.recorded_at, l.outcome, l.attempts
from {ns}.ledger l
join {ns}.groups g using (group_no)
cross join lateral (
  select case when l.generation = '' then '\x00000000000000000000000000000000'::bytea else l.generation end as generation
) k;

-- Deliveries that wait for an attempt or are in one. While `lease` is set, run_at_ms is when it ends.
create table {ns}.pending (
  pending_no bigint generated always as identity primary key,
  occurrence bigint not null,
  due_ms bigint not null,
  run_at_ms bigint not null,
  -- Names one claim of the row, and fences its result.
  lease bigint,
  group_no integer not null,
  -- Attempts begun.
  attempts integer not null,
  -- Leases in a row that ran out.
  crashes integer not null,
  -- Failures that count against the retry rule. `failures` lists the latest.
  failed integer not null,
  rerun integer not null,
  id text collate "C" not null,
  generation bytea not null,
  kind text collate "C" not null,
  lane text not null,
  failures jsonb not null,
  body bytea not null,
  replayed boolean not null default false
) with (autovacuum_vacuum_scale_factor = 0, autovacuum_vacuum_threshold = 10000);
create index on {ns}.pending (group_no, kind, lane, run_at_ms);
create index on {ns}.pending (id);
create index on {ns}.pending (group_no, run_at_ms) where crashes > 0;

-- How often reading began at one offset without getting past it: the trace of a reminder that kills its process.
create table {ns}.starts (
  group_no integer not null references {ns}.groups on delete cascade,
  topic text not null,
  partition integer not null,
  start_offset bigint not null,
  tries integer not null,
  primary key (group_no, topic, partition)
);

create table {ns}.rates (
  group_no integer not null references {ns}.groups on delete cascade,
  kind text collate "C" not null,
  key text collate "C" not null,
  next_ms double precision not null,
  queued_until_ms double precision not null,
  primary key (group_no, kind, key)
);

-- With a `generation`, `value` is a delivery that has a ledger row, and it can be redriven.
-- Without one, key, value and headers are the record as it came.
create table {ns}.dead_letters (
  dead_no bigint generated always as identity primary key,
  dead_ms bigint not null default {ns}.now_ms(),
  -- Where it came from. Reading the same record again adds no second row.
  source text not null unique,
  stage text not null,
  group_no integer,
  id text collate "C",
  kind text collate "C",
  generation bytea,
  occurrence bigint,
  due_ms bigint,
  lane text,
  rerun integer not null,
  reason text not null,
  error text not null,
  attempts integer not null,
  failures jsonb not null,
  key bytea,
  value bytea,
  headers jsonb not null,
  -- When to call `onDead`. Null once it has returned.
  notify_ms bigint
);
create index on {ns}.dead_letters (id);
create index on {ns}.dead_letters (dead_ms);
create index on {ns}.dead_letters (group_no, notify_ms) where notify_ms is not null;
