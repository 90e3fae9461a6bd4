-- Processes of an earlier release no longer run beside those of a later one, so what kept them apart can go.

drop function {ns}.refuse_old_relay cascade;
alter table {ns}.installation drop column takeover_ms;

-- Where no relay with a front has run, the outbox's front starts where its back stands.
update {ns}.front_watermarks f set applied_through_ms = w.applied_through_ms from {ns}.watermarks w
where f.partition = -1 and w.partition = -1 and f.applied_through_ms = 0;
