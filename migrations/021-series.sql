-- A series that is declared again takes the new content and keeps its rhythm. See src/core/flow/series.ts.

-- The time that the series' rule counts from, where that is not the time of its position.
alter table {ns}.series add column anchor_ms bigint;

-- Each declaration that changed a living series. Release drops the copies of occurrences that it has sent again.
create table {ns}.series_revisions (
  id text collate "C" not null,
  position bytea not null,
  primary key (id, position)
);

-- A handler declared it in place of its own reminder, so the mark that it leaves continues a chain.
alter table {ns}.series_commands add column continues boolean not null default false;

-- Release asks whether an occurrence's series has a declaration waiting.
create index on {ns}.series_commands (id, position);

-- Occurrences that a series' `missed` rule dropped: this many in a row, of which the first was due at due_ms.
create table {ns}.series_skips (
  due_ms bigint not null,
  occurrences bigint not null,
  recorded_ms bigint not null default {ns}.now_ms(),
  id text collate "C" not null,
  primary key (id, due_ms)
);

-- `list` finds a cancelled series here, since it has no row in `series`.
create index on {ns}.catalog (id) where due_ms is null and kind is not null;
