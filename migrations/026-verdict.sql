-- What keeps the verdict of `lag` true.

-- An operator has seen it, and it no longer warns.
alter table {ns}.dead_letters add column dismissed boolean not null default false;
create index on {ns}.dead_letters (dead_no) where not dismissed;

-- Whatever keeps records or rows beyond the history, as the janitor last found it.
create table {ns}.blockers (
  message text primary key,
  advice text not null,
  -- Set if it is a group.
  group_no integer references {ns}.groups on delete cascade
);
alter table {ns}.groups drop column blocks_cleanup;
