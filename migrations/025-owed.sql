-- Reminders that no group has handled: see src/runtime/owed.ts.

-- When a group that already existed gained the kind. 0 if it has had the kind from its start.
alter table {ns}.group_kinds add column gained_ms bigint not null default 0;

-- Set for a replay that a group began by itself. It takes only what its rows of `owed` name.
alter table {ns}.replays add column owed boolean not null default false;

-- The end of the latest time that the database has lost, and whose owed reminders have been found again.
alter table {ns}.installation add column gaps_checked_ms bigint not null default 0;

-- A row stands for the reminders of one kind in a stretch of `ready`, which is where they are kept.
create table {ns}.owed (
  owed_no bigint generated always as identity primary key,
  kind text collate "C" not null,
  reminders bigint not null,
  -- When the first and the last were released.
  first_ms bigint not null,
  last_ms bigint not null,
  -- The stretch, by the brokers' clocks. It has no end while later reminders may join it.
  from_ms bigint not null,
  to_ms bigint,
  -- Groups whose `from` said to start after it.
  declined_by integer[] not null default '{}',
  dismissed boolean not null default false,
  -- The replay that delivers it.
  replay_no integer references {ns}.replays on delete cascade
);
create unique index on {ns}.owed (kind) where to_ms is null and replay_no is null;
create index on {ns}.owed (kind, to_ms);

-- What groups passed over before this table was there. A kind is not owed if some group has named it all along. One
-- that takes '*' may be about to say that it only observes, and otherwise finds them all in its ledger.
insert into {ns}.owed (kind, reminders, first_ms, last_ms, from_ms, declined_by)
select t.kind, max(t.total), min(t.last_ms), max(t.last_ms), 0,
  -- A group that was removed took its ledger along, and may have handled them. So an operator must decide.
  case when (select count(*) from {ns}.groups)
      < pg_sequence_last_value(pg_get_serial_sequence('{ns}.groups', 'group_no')::regclass)
    then array(select group_no from {ns}.group_kinds k where k.handled and k.kind in (t.kind, '*'))
    else '{}' end
from {ns}.tallies t
where t.event = 'passed_over' and t.kind <> '(other kinds)' and not exists (
  select from {ns}.group_kinds k where k.handled and k.kind = t.kind and not exists (
    select from {ns}.tallies own where (own.group_no, own.kind, own.event) = (k.group_no, k.kind, 'passed_over')))
group by t.kind;
