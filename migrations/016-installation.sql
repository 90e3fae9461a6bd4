-- What `setup` records for all processes.

alter table {ns}.installation
  -- How long commands and deliveries are kept.
  add column history_ms bigint not null default 2592000000,
  -- The schema version at which `setup` last finished, conversions included.
  add column set_up_version integer not null default 0;

-- Each `serve` had a history of its own. The longest deletes nothing that any of them would have kept.
update {ns}.installation set history_ms = coalesce((select max(p.history_ms) from {ns}.processes p), history_ms);
alter table {ns}.processes drop column history_ms;
