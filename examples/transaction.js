/** Runs `body` in a transaction. Reminders scheduled with its `tx` commit or roll back with the rest. */
export async function transaction(pool, body) {
  const tx = await pool.connect();
  try {
    await tx.query('begin');
    const result = await body(tx);
    await tx.query('commit');
    return result;
  } catch (error) {
    await tx.query('rollback');
    throw error;
  } finally {
    tx.release();
  }
}
