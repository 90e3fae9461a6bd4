import type { Database } from '../../src/store/pg/database.js';
import { type Sql, waitForLock } from '../../src/store/pg/sql.js';

declare const db: Database;
declare const sql: Sql;

db.transaction((tx) => waitForLock(tx, 'name'));
// @ts-expect-error A pool is not a transaction.
waitForLock(db, 'name');
// @ts-expect-error Nor is what may be a pool.
waitForLock(sql, 'name');
