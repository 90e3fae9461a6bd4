-- The function schedule of migration 015, which also takes keep_first.

drop function {ns}.schedule(text, text, jsonb, interval, timestamptz, text[], interval, text, boolean, text);
create function {ns}.schedule(
  id text,
  kind text default 'default',
  payload jsonb default null,
  delay interval default null,
  due_at timestamptz default null,
  tags text[] default null,
  expires_after interval default null,
  lane text default null,
  replace boolean default false,
  order_key text default null,
  keep_first boolean default false
) returns void language plpgsql as $$
declare
  -- By the calendar, so that '1 month' is one.
  due constant timestamptz := coalesce(due_at, clock_timestamp() + delay);
  value constant bytea := convert_to(payload::text, 'UTF8');
  -- The rule of src/core/flow/priority.ts.
  urgent_within constant interval :=
    case when octet_length(value) > 16384 and order_key is null then '1 minute' else '15 minutes' end;
  is_urgent constant boolean := replace is true or (lane is distinct from 'bulk' and due <= clock_timestamp() + urgent_within);
begin
  perform {ns}.check_name('id', id, 512), {ns}.check_name('kind', kind, 256);
  perform {ns}.check_name('a tag', tag, 512) from unnest(tags) tag;
  perform {ns}.check_name('order_key', order_key, 512) where order_key is not null;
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
  elsif lane = 'bulk' and order_key is not null then
    raise invalid_parameter_value using message = 'ripen: order_key does not go with the bulk lane. Leave lane out.';
  elsif keep_first and replace then
    raise invalid_parameter_value using message = 'ripen: keep_first does not go with replace, which keeps the last. Leave one out.';
  end if;

  insert into {ns}.outbox_commands (urgent, key, value, headers)
  select is_urgent, convert_to(id, 'UTF8'), value,
    jsonb_agg(jsonb_build_array(h.name, encode(convert_to(h.content, 'UTF8'), 'base64')))
  from (values
    ('ripen-kind', kind),
    ('ripen-due-at', to_char(due at time zone 'UTC', 'YYYY-MM-DD"T"HH24:MI:SS.US"Z"')),
    ('ripen-tags', to_jsonb(nullif(tags, '{}'))::text),
    ('ripen-expires-after', ceil(date_part('epoch', expires_after) * 1000)::bigint || 'ms'),
    ('ripen-lane', lane),
    ('ripen-order-key', order_key),
    ('ripen-keep-first', case when keep_first then 'true' end),
    ('ripen-replace', case when replace then 'true' end)
  ) h(name, content)
  where h.content is not null;
end $$;
