-- Each version of an imported id, at the position at which it first came. See src/core/flow/import-ids.ts.
create table {ns}.imported_rows (
  id text collate "C" not null,
  position bytea not null,
  digest bytea not null,
  seen_ms bigint not null default {ns}.now_ms(),
  primary key (id, position)
);
