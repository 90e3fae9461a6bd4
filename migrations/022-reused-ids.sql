-- Ids that the catalog has seen scheduled more than once, to be checked for conflicts. See src/processors/conflicts.ts.
create table {ns}.reused_ids (
  -- It is checked once the watermark has reached this time.
  check_ms bigint not null,
  -- It has been checked, and stays because it has a conflict that a cancel may yet mend.
  in_conflict boolean not null default false,
  id text collate "C" primary key
);
create index on {ns}.reused_ids (in_conflict, check_ms);

-- Conflicts among the reminders that wait already.
insert into {ns}.reused_ids (check_ms, id)
select 0, id from {ns}.catalog where kind is not null group by id having count(*) > 1 and max(due_ms) > {ns}.now_ms();
