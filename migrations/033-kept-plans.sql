-- What release and every consumer ask for each batch. Postgres takes several times as long to plan these questions as to
-- answer them. A function keeps its plans for the session and, unlike a prepared statement, works through any pooler.
-- A plan may be kept from when a table was empty, so each is held to the one index that gives the order it asks for.

-- Every mark through this time is stored, but for those that declarations of series have yet to leave.
create function {ns}.applied_through_ms() returns bigint language plpgsql stable parallel restricted as $$
begin
  return (select min(applied_through_ms) from {ns}.marks_watermarks);
end $$;

-- A replace by a series leaves its mark only when it is applied. This is the position of the first that waits.
create function {ns}.first_undeclared() returns bytea language plpgsql stable parallel restricted
  set enable_seqscan = off set enable_sort = off set jit = off as $$
begin
  return (select position from {ns}.series_commands where replaces order by position limit 1);
end $$;

create or replace view {ns}.marks_watermark as
select least({ns}.applied_through_ms(), {ns}.position_ms({ns}.first_undeclared()) - 1) as through_ms;

-- Which of the things that can stop a reminder exist at all.
create function {ns}.obstacles(out has_marks boolean, out has_series boolean, out has_moves boolean, out has_conflicts boolean)
  language plpgsql stable set enable_seqscan = off set enable_sort = off set jit = off as $$
begin
  select
    coalesce(
      (select id from {ns}.marks order by id limit 1),
      (select tag from {ns}.tag_marks order by tag limit 1),
      (select kind from {ns}.kind_marks order by kind limit 1),
      (select bucket from {ns}.unfiled_tag_marks order by bucket limit 1)::text,
      {ns}.first_undeclared()::text) is not null,
    (select id from {ns}.series order by id limit 1) is not null,
    (select id from {ns}.moves order by id limit 1) is not null,
    (select id from {ns}.reused_ids order by id limit 1) is not null
  into has_marks, has_series, has_moves, has_conflicts;
end $$;

create function {ns}.bucket_of(tag text) returns integer language sql immutable parallel safe
  as $$ select hashtext(tag) & 63 $$;

-- The latest marks of these ids, tags and kinds, up to `most` of each. src/store/flow/marks.ts reads the rows.
-- Of a tag it gives only where its latest cancel stands, and a kind's row is flagged if it is one too many.
create function {ns}.latest_marks(ids text[], tags text[], kinds text[], most integer)
  returns table (source text, name text, command_id bytea, "position" bytea, a bigint, b bigint, flag boolean)
  language plpgsql stable rows 10
  set enable_seqscan = off set enable_sort = off set jit = off set plan_cache_mode = force_generic_plan as $$
begin
  return query
    select 'id', s.id, m.command_id, m.position, m.due_ms, m.continues::integer::bigint, m.replaces from unnest(ids) s(id),
      lateral (select * from {ns}.marks m where m.id = s.id order by m.position desc limit most) m
    -- `tag || ''` is how the index spells the tag.
    union all select 'tag', s.tag, null, m.position, null, null, false from unnest(tags) s(tag),
      lateral (select * from {ns}.tag_marks m where m.tag || '' = s.tag order by m.position desc limit 1) m
    union all select 'kind', s.kind, m.command_id, m.position, m.scheduled_from_ms, m.scheduled_to_ms, m.nth > most
      from unnest(kinds) s(kind), lateral (
        select *, row_number() over (order by k.position desc) as nth
        from (select * from {ns}.kind_marks k where k.kind = s.kind order by k.position desc limit most + 1) k) m;
  if (select bucket from {ns}.unfiled_tag_marks order by bucket limit 1) is not null then
    return query
      select 'unfiled', s.tag, null::bytea, null::bytea, null::bigint, null::bigint, false from unnest(latest_marks.tags) s(tag)
      where (select true from {ns}.unfiled_tag_marks u where u.bucket = {ns}.bucket_of(s.tag) and s.tag = any(u.tags) limit 1);
  end if;
  if {ns}.first_undeclared() is not null then
    return query
      select 'undeclared', s.id, null::bytea, c.position, null::bigint, null::bigint, false from unnest(ids) s(id), lateral (
        select * from (select * from {ns}.series_commands c where c.id between s.id and s.id order by c.id, c.position offset 0) c
        where c.replaces limit 1) c;
  end if;
end $$;
