-- Postgres refuses deletes from a table with no key once a publication covers it, as one for change data capture may.
alter table {ns}.relayed_cancels add column cancel_no bigint generated always as identity primary key;

-- The number of the last file that was applied here. Producers that know fewer files go on.
alter table {ns}.service add column schema_version integer;
