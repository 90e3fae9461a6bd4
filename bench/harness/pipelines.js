// Connections in pg's pipeline mode, for a peer's handlers. Each statement commits by itself.
import pg from 'pg';

/** Resolves with a stand-in for a pool, which sends each statement on the connection that has the fewest unanswered. */
export async function openPipelines(connectionString, count) {
  const pipelines = Array.from({ length: count }, () => ({
    client: new pg.Client({ connectionString, pipeline: true }),
    unanswered: 0,
  }));
  await Promise.all(pipelines.map(({ client }) => client.connect()));
  return {
    query(text, values) {
      const pipeline = pipelines.reduce((best, each) => (each.unanswered < best.unanswered ? each : best));
      const { stream } = pipeline.client.connection;
      if (!stream.writableCorked) {
        // One write for all the statements of this turn, as in Ripen.
        stream.cork();
        setImmediate(() => stream.uncork());
      }
      pipeline.unanswered++;
      return pipeline.client.query(text, values).finally(() => pipeline.unanswered--);
    },
  };
}
