-- What operators look at and ask for.

-- A log of schedule, replace and cancel commands. Delivery never reads it.
-- It is most of what a waiting reminder costs on disk, and a ninth column would add 8 bytes to each row's header.
create table {ns}.catalog (
  due_ms bigint,
  id text collate "C" not null,
  command_id bytea not null,
  position bytea not null,
  -- Null for a cancel.
  kind text collate "C",
  tags text[] collate "C",
  payload bytea,
  -- The rarer fields, when any is set: replaces, headers, lane, expiry, target and series rule.
  details jsonb,
  primary key (id, command_id)
);
create index on {ns}.catalog (due_ms) where due_ms is not null;
create index on {ns}.catalog using gin (tags) where tags <> '{}';

create table {ns}.replays (
  replay_no integer generated always as identity primary key,
  group_no integer not null references {ns}.groups on delete cascade,
  kind text,
  rerun boolean not null,
  from_ms bigint not null,
  to_ms bigint not null,
  created_ms bigint not null default {ns}.now_ms()
);

create table {ns}.replay_cursors (
  replay_no integer not null references {ns}.replays on delete cascade,
  topic text not null,
  partition integer not null,
  start_offset bigint not null,
  next_offset bigint not null,
  end_offset bigint not null,
  leased_until_ms bigint not null default 0,
  primary key (replay_no, topic, partition)
);

-- Each live `serve`. clock_skew_ms is its machine's time less Postgres's.
create table {ns}.processes (
  process_id text primary key,
  host text not null,
  roles text[] not null,
  clock_skew_ms bigint not null,
  seen_ms bigint not null
);

-- `kind` is 'loss', 'format' or 'retention'. Raising one again moves seen_ms.
create table {ns}.alarms (
  kind text not null,
  subject text not null,
  message text not null,
  raised_ms bigint not null default {ns}.now_ms(),
  seen_ms bigint not null default {ns}.now_ms(),
  primary key (kind, subject)
);

-- The janitor follows each of these times through the flow. A stage is passed once it has finished with all that it
-- was given up to wait_ms.
create table {ns}.checkpoints (
  through_ms bigint primary key,
  stage integer not null,
  wait_ms bigint not null
);

-- Where the janitors' pass over the tables stands. A null step means that the pass for cutoff_ms is complete.
create table {ns}.pruning (
  singleton boolean primary key default true check (singleton),
  cutoff_ms bigint not null,
  step text,
  next_block bigint not null
) with (fillfactor = 10);
insert into {ns}.pruning (cutoff_ms, next_block) values (0, 0);
