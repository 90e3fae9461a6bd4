-- One way from `ready` to an outcome: see src/consumers/intake/intake.ts.

-- Stands for the payload and the target: see contentDigest in src/core/flow/identity.ts. Null where they are not known.
alter table {ns}.ledger add column digest integer;

-- An id that is replaced again and again has any number of rows. These find the few that a delivery may repeat, and
-- have no entry for an id that was never cancelled or replaced.
create index on {ns}.ledger (id, group_no, due_ms) where generation <> '' and occurrence = 0;
create index on {ns}.ledger (id, group_no, command_id) where generation <> '' and generation <> command_id and occurrence = 0;

-- A replace to the same due time used to let the delivery go on, and may itself have been dropped as its duplicate.
update {ns}.marks m set continues = true
from (select id, due_ms from {ns}.pending union select id, due_ms from {ns}.dead_letters where generation is not null) d
where m.id = d.id and m.due_ms = d.due_ms and m.replaces and not exists (
  select from {ns}.held h where h.id = d.id and h.due_ms = d.due_ms);

alter table {ns}.pending
  -- Since when it has been owed to the group: its due time, or when it was scheduled if that is later.
  add column since_ms bigint,
  -- When it reached `ready`. Both are null after a redrive, and for what a replay brings.
  add column released_ms bigint,
  -- When its latest lease was taken.
  add column leased_ms bigint,
  -- The replay that brought it, or 0 if that is not known. Its lane is then 'replay'.
  add column replay_no integer;
update {ns}.pending set lane = 'replay', replay_no = 0 where replayed;
alter table {ns}.pending drop column replayed;

-- The rows that count against a share, which they leave when they are leased.
-- `kind || ''` keeps the planner from counting them past all the retries.
create index on {ns}.pending (group_no, (kind || ''), lane, key)
  where failed = 0 and lease is null and snoozed_until_ms is null and resume_ms is null;

-- Those of a line that agree in due time and position go in the order of their arrival.
drop index {ns}.pending_group_no_line_due_ms_position_idx;
create index on {ns}.pending (group_no, line, due_ms, position, pending_no) where resume_ms is not null;

-- Deliveries that a group has read, and that have no ledger row yet. A row with no id is a bundle of those that were over
-- their share of `pending`. A row with an id is one delivery, which waits for another of that id and due time to end.
alter table {ns}.backlog rename to deferred;
alter table {ns}.deferred rename backlog_no to deferred_no;
alter table {ns}.deferred
  add column since_ms bigint,
  add column due_ms bigint,
  add column replay_no integer,
  add column rerun integer not null default 0,
  add column id text collate "C";
drop index {ns}.backlog_group_no_lane_kind_key_backlog_no_idx;
create index on {ns}.deferred (group_no, lane, kind, key, deferred_no) where id is null;
create index on {ns}.deferred (group_no, deferred_no) where id is not null;

insert into {ns}.deferred (released_ms, group_no, reminders, lane, kind, key, body, id, due_ms)
select held_ms, group_no, 1, 'ordinary', kind, '', body, id, due_ms from {ns}.held order by held_no;
drop table {ns}.held;
