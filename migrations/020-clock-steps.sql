-- A clock that steps leaves no lasting effect. See src/core/flow/steps.ts.

-- The time that a record of `schedule` counts from, where its broker's stamp was wrong. See src/processors/router/stamps.ts.
create table {ns}.restamps (
  partition integer not null,
  record_offset bigint not null,
  -- Tells the record from one of an earlier topic of that name.
  stamp_ms bigint not null,
  at_ms bigint not null,
  primary key (partition, record_offset, stamp_ms)
);
create index on {ns}.restamps (stamp_ms);

-- Every record from this offset on was appended after applied_through_ms.
alter table {ns}.front_watermarks add column next_offset bigint;

-- A watermark cannot be true of the future. Until its owner has put it right, it counts as far behind as it is ahead.
create function {ns}.believed_ms(watermark_ms bigint, now_ms bigint) returns bigint language sql immutable parallel safe
  as $$ select now_ms - abs(now_ms - watermark_ms) $$;

create or replace view {ns}.marks_watermarks as
select partition, greatest({ns}.believed_ms(w.applied_through_ms, n.ms), {ns}.believed_ms(f.applied_through_ms, n.ms)) as applied_through_ms
from {ns}.watermarks w left join {ns}.front_watermarks f using (partition),
  (select floor(date_part('epoch', clock_timestamp()) * 1000)::bigint as ms) n;

create or replace view {ns}.watermark as
select least(
  (select min({ns}.believed_ms(applied_through_ms, floor(date_part('epoch', clock_timestamp()) * 1000)::bigint)) from {ns}.watermarks),
  -- A replace by a series leaves its mark only when it is applied.
  (select {ns}.position_ms(position) - 1 from {ns}.series_commands where replaces order by position limit 1)
) as through_ms;
