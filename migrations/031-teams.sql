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
