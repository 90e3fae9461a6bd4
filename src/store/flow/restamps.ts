/** The table `restamps`. See processors/router/stamps.ts. */
import { bigints } from '../pg/arrays.js';
import { oneRow, type Sql } from '../pg/sql.js';

export interface Restamp {
  offset: number;
  stampMs: number;
  atMs: number;
}

export interface StampFacts {
  restamps: Restamp[];
  /** The front's watermark, and the offset from which all records came after it. */
  passed: { throughMs: number; nextOffset: number | null } | null;
  /** The latest stamp that has been corrected, in any partition. */
  latestStampMs: number | null;
}

/** In one snapshot, so that a record which the watermark has passed is seen with its correction. */
export function readStampFacts(sql: Sql, partition: number, from: number, to: number): Promise<StampFacts> {
  return oneRow(
    sql,
    `select (select coalesce(json_agg(json_build_object('offset', record_offset, 'stampMs', stamp_ms, 'atMs', at_ms)), '[]')
         from {ns}.restamps where partition = $1 and record_offset between $2 and $3) as restamps,
       (select json_build_object('throughMs', applied_through_ms, 'nextOffset', next_offset)
         from {ns}.front_watermarks where partition = $1) as passed,
       (select stamp_ms from {ns}.restamps order by stamp_ms desc limit 1) as "latestStampMs"`,
    [partition, from, to],
  );
}

/** Returns them as they stand: the first to offer a time for a record decides. They must be in the order of their offsets. */
export function addRestamps(sql: Sql, partition: number, offers: readonly Restamp[]): Promise<Restamp[]> {
  return sql.rows(
    `insert into {ns}.restamps as r select $1, * from unnest($2::bigint[], $3::bigint[], $4::bigint[])
     on conflict (partition, record_offset, stamp_ms) do update set at_ms = r.at_ms
     returning record_offset as offset, stamp_ms as "stampMs", at_ms as "atMs"`,
    [partition, bigints(offers, (o) => o.offset), bigints(offers, (o) => o.stampMs), bigints(offers, (o) => o.atMs)],
  );
}
