-- How Ripen notices that a database has gone back in time. See src/runtime/lineage.ts.

-- Names the server that answers. It changes with a restart, a failover and any restore.
create function {ns}.server_name() returns text language sql stable as $$
  select to_hex(hashtextextended(concat_ws(' ', date_part('epoch', pg_postmaster_start_time()), 
    (select oid from pg_database where datname = current_database()), pg_relation_filenode('{ns}.installation')), 0))
$$;

-- Each server on which Ripen has run this database.
create table {ns}.servers (
  name text primary key,
  seen_ms bigint not null default {ns}.now_ms(),
  -- How far the routers had got by this server's account, when it was first seen.
  reached_ms bigint not null,
  -- Set if the one before it had got further: what was committed up to this time is lost.
  lost_through_ms bigint
);

-- The readers that write to Postgres now keep their own rows here, ahead of their commits to Kafka.
alter table {ns}.offsets
  -- How far it has read, if that is beyond the offset.
  add column read_to bigint not null default 0,
  -- The stretch that it last had to read again.
  add column lost_from bigint,
  add column lost_to bigint;

alter table {ns}.groups
  -- When an operator last decided about its outside effects after a long gap, and whether they are taken as done.
  add column recovered_ms bigint not null default 0,
  add column assumes_done boolean not null default false,
  -- The latest effect that is known to have committed in its service's database, and when.
  add column inbox_key text,
  add column inbox_ms bigint,
  -- The time for which that database has lost its effects.
  add column lost_from_ms bigint,
  add column lost_through_ms bigint;

-- Set for a replay that makes again the effects which were recorded in this time, under their own keys.
alter table {ns}.replays add column lost_from_ms bigint, add column lost_through_ms bigint;
