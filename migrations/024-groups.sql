-- What sort of group each one is.

-- It reads history, as for an audit, and does not count as having handled anything.
alter table {ns}.groups add column observes boolean not null default false;

-- What takes its deliveries: 'program', 'pull', or `ripen consume` as a 'printer' or a 'webhook'. Null until one starts.
alter table {ns}.groups add column consumer text;
update {ns}.groups set consumer = 'pull' where pull is not null;

-- When its pause last ended. It stays paused until the marks have all the cancels that were sent before then.
alter table {ns}.groups add column resumed_ms bigint not null default 0;
alter table {ns}.group_kinds add column resumed_ms bigint not null default 0;
