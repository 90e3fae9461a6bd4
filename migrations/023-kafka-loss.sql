-- What `ripen recover` needs when Kafka is new, or has lost records. See src/ops/recovery/new-kafka.ts.

-- The catalog has every command up to this time. No row until it has first caught up.
create table {ns}.catalog_watermark (
  singleton boolean primary key default true check (singleton),
  through_ms bigint not null
) with (fillfactor = 10);

-- Has its row from when a loss is noticed until it is recovered.
create table {ns}.kafka_loss (
  singleton boolean primary key default true check (singleton),
  -- Whatever was scheduled by this time may have been in what is lost.
  noticed_ms bigint not null,
  topics text[] not null,
  -- Both watermarks, as they stood before any reader went on.
  routed_ms bigint not null,
  catalogued_ms bigint,
  -- How far a recovery has come: it goes through the catalog, and then through the series.
  in_series boolean not null default false,
  after_id text collate "C" not null default '',
  after_command_id bytea not null default '',
  done bigint not null default 0
);

-- The time from which a group was told to read. Null where only its creation is known.
alter table {ns}.groups add column start_ms bigint;

-- The ids that a topic has had. After a move, a process that is still given the old cluster finds one of them.
alter table {ns}.topics add column former_ids text[] not null default '{}';
