-- A replace that the id's own handler sent. It stops no attempt at the link of the chain that has been released.
alter table {ns}.marks add column continues boolean not null default false;

-- Moves and erasures are commands on `schedule`. Of two moves, the one with the later position stands.
alter table {ns}.moves drop column times, add column position bytea;
update {ns}.moves set position = substring(int8send(moved_ms) from 3) || decode(repeat('00', 10), 'hex');
alter table {ns}.moves alter column position set not null;

-- Whether the tables have been gone through since `through` was last raised. Those stored so far had been.
alter table {ns}.erasures add column cleared boolean not null default true;
alter table {ns}.erasures alter column cleared set default false;
create index on {ns}.erasures (through) where not cleared;

alter table {ns}.unfiled_tag_marks add column burst_no bigint generated always as identity primary key;
