-- What sort of group each one is.

-- It reads history, as for an audit, and does not count as having handled anything.
alter table {ns}.groups add column observes boolean not null default false;
