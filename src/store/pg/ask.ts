import type { ClientBase, QueryConfig, QueryResult } from 'pg';

/**
 * `client.query`, through its callback. For a promise or a `query_timeout`, pg assigns a closure to a property, and V8
 * makes such a closure in its old space. Each query's values and rows then outlive two collections of the young space,
 * which made the pauses of a steady consumer three times as long.
 */
export async function ask(client: ClientBase, config: string | QueryConfig, values?: unknown[]): Promise<QueryResult> {
  try {
    return await new Promise((resolve, reject) => {
      client.query(config as string, values as unknown[], (error, result) => (error ? reject(error) : resolve(result)));
    });
  } catch (error) {
    // As pg does, so that the stack leads to the caller and not to the socket.
    if (error instanceof Error) Error.captureStackTrace(error);
    throw error;
  }
}
