-- Scheduling from SQL, in the caller's transaction. Each function writes a plain record of the header protocol.

create function {ns}.check_name(what text, name text, max_bytes integer) returns void language plpgsql as $$
begin
  if name is null or name = '' then
    raise invalid_parameter_value using message = format('ripen: %s is empty.', what);
  elsif octet_length(name) > max_bytes then
    raise invalid_parameter_value using message = format('ripen: %s is over %s bytes.', what, max_bytes);
  end if;
end $$;

create function {ns}.schedule(
  id text,
  kind text default 'default',
  payload jsonb default null,
  delay interval default null,
  due_at timestamptz default null,
  tags text[] default null,
  expires_after interval default null,
  lane text default null,
  replace boolean default false
) returns void language plpgsql as $$
declare
  -- By the calendar, so that '1 month' is one.
  due constant timestamptz := coalesce(due_at, clock_timestamp() + delay);
  value constant bytea := convert_to(payload::text, 'UTF8');
begin
  perform {ns}.check_name('id', id, 512), {ns}.check_name('kind', kind, 256);
  perform {ns}.check_name('a tag', tag, 512) from unnest(tags) tag;
  if (delay is null) = (due_at is null) then
    raise invalid_parameter_value using message = 'ripen: give one of delay and due_at.';
  elsif delay < interval '0' or expires_after < interval '0' then
    raise invalid_parameter_value using message = 'ripen: delay and expires_after cannot be negative.';
  elsif due not between now() - interval '36524 days' and now() + interval '36524 days'
    or expires_after > interval '36500 days' then
    raise invalid_parameter_value using message = 'ripen: the due time or expiry is over 100 years off.';
  elsif octet_length(value) > 262144 then
    raise invalid_parameter_value using message = 'ripen: payload is over 256 KiB. Store it elsewhere and send its key.';
  elsif cardinality(tags) > 32 or array_ndims(tags) > 1 then
    raise invalid_parameter_value using message = 'ripen: tags must be a flat list of at most 32.';
  elsif lane not in ('ordinary', 'bulk') then
    raise invalid_parameter_value using message = 'ripen: lane must be ordinary or bulk.';
  end if;

  insert into {ns}.outbox_commands (key, value, headers)
  select convert_to(id, 'UTF8'), value, jsonb_agg(jsonb_build_array(h.name, encode(convert_to(h.content, 'UTF8'), 'base64')))
  from (values
    ('ripen-kind', kind),
    ('ripen-due-at', to_char(due at time zone 'UTC', 'YYYY-MM-DD"T"HH24:MI:SS.US"Z"')),
    ('ripen-tags', to_jsonb(nullif(tags, '{}'))::text),
    ('ripen-expires-after', ceil(date_part('epoch', expires_after) * 1000)::bigint || 'ms'),
    ('ripen-lane', lane),
    ('ripen-replace', case when replace then 'true' end)
  ) h(name, content)
  where h.content is not null;
end $$;

create function {ns}.cancel(id text) returns void language sql as $$
  select {ns}.check_name('id', id, 512);
  insert into {ns}.outbox_commands (key, headers) values (convert_to(id, 'UTF8'), '[]');
$$;

create function {ns}.cancel_tag(tag text) returns void language sql as $$
  select {ns}.check_name('tag', tag, 512);
  insert into {ns}.outbox_commands (headers)
  values (jsonb_build_array(jsonb_build_array('ripen-cancel-tag', encode(convert_to(tag, 'UTF8'), 'base64'))));
$$;
