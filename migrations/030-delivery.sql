-- Stands for the payload and the target: see contentDigest in src/core/flow/identity.ts. Null where they are not known.
alter table {ns}.ledger add column digest integer;
