-- Postgres compresses a value of over about 2 kB as it writes it, and LZ4 takes a fifth of the time of its default.
-- Rows that are stored already stay as they are. A server that was built without LZ4 keeps its default.
do $$ begin
  alter table {ns}.catalog alter payload set compression lz4;
  alter table {ns}.outbox_commands alter value set compression lz4;
  alter table {ns}.outbox alter body set compression lz4;
  alter table {ns}.parked alter body set compression lz4;
  alter table {ns}.series_commands alter body set compression lz4;
  alter table {ns}.series alter body set compression lz4;
  alter table {ns}.ordered alter body set compression lz4;
  alter table {ns}.pending alter body set compression lz4;
  alter table {ns}.deferred alter body set compression lz4;
exception when feature_not_supported then null;
end $$;
