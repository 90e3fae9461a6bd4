-- Each partition that a watcher reads, or once read. See src/processors/watcher/watermark.ts.
create table {ns}.watched (
  -- Stands for the partition in the positions of its events, so it is never given to another.
  source_no integer primary key,
  watcher text collate "C" not null,
  topic text collate "C" not null,
  partition integer not null,
  -- When a process of the watcher last named the topic. Null once it is retired, or has dropped the topic.
  declared_ms bigint,
  -- A copy of the committed offset, for when Kafka has forgotten it.
  topic_id text,
  next_offset bigint not null,
  note text not null default '',
  -- Two watermarks. Each holds once the marks watermark has reached the time by which its commands were sent.
  through_ms bigint not null,
  sent_ms bigint not null default 0,
  next_through_ms bigint not null,
  next_sent_ms bigint not null default 0,
  unique (watcher, topic, partition)
);

-- A due reminder that waits for its watcher, until that has reached `needs_ms`. Its `due_ms` is set out of reach.
alter table {ns}.parked add column watcher text collate "C", add column needs_ms bigint;
create index on {ns}.parked (watcher, needs_ms, position) where watcher is not null;
