-- A replace that the id's own handler sent. It stops no attempt at the link of the chain that has been released.
alter table {ns}.marks add column continues boolean not null default false;
