-- Processes of an earlier release no longer run beside those of a later one, so what kept them apart can go.

drop function {ns}.refuse_old_relay cascade;
alter table {ns}.installation drop column takeover_ms;

-- Where no relay with a front has run, the outbox's front starts where its back stands.
update {ns}.front_watermarks
set applied_through_ms = coalesce((select applied_through_ms from {ns}.watermarks where partition = -1), {ns}.now_ms() - 1)
where partition = -1 and applied_through_ms = 0;
