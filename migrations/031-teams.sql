-- Who may call the HTTP API for this namespace, and what operators have done in it.

create table {ns}.tokens (
  name text primary key,
  -- SHA-256 of the token, which is random and long, and so needs no salt.
  digest bytea not null,
  read_only boolean not null,
  created_ms bigint not null default {ns}.now_ms()
);

-- It holds no payload. `confirmed` is false if the action failed in a way that leaves open whether it was done.
create table {ns}.audit (
  audit_no bigint generated always as identity primary key,
  at_ms bigint not null,
  confirmed boolean not null,
  who text not null,
  via text not null,
  action text not null,
  id text collate "C",
  tag text collate "C",
  -- Whatever else says what was acted on, such as a group, a kind or a range of time.
  details jsonb not null,
  -- A name given by the command line is only its caller's word. This is Postgres's.
  role text not null default session_user
);
create index on {ns}.audit (id) where id is not null;
create index on {ns}.audit (tag) where tag is not null;
create index on {ns}.audit (at_ms);

-- A consumer starts a replay only of what its group is owed. Any other takes an operator, whose role may also end one.
-- It is checked at the commit, since a replay is marked as owed after it is added.
create function {ns}.check_replay() returns trigger language plpgsql as $$
begin
  if not has_table_privilege(tg_relid, 'delete')
    and exists (select from {ns}.replays where replay_no = new.replay_no and (rerun or not owed)) then
    raise insufficient_privilege using message = 'permission denied to start a replay';
  end if;
  return null;
end $$;
create constraint trigger check_replay after insert on {ns}.replays initially deferred
  for each row execute function {ns}.check_replay();
