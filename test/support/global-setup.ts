import { reportFailure } from '../../src/cli/output/failure.js';
import { startStack } from '../../src/dev/stack.js';
import { Workspace } from '../../src/dev/workspace.js';

/** Provides the servers that all tests share, through the environment that the workers inherit. */
export default async function setup() {
  const { env } = process;
  if (env.RIPEN_TEST_REGISTRY_URL) env.SCHEMA_REGISTRY_URL = env.RIPEN_TEST_REGISTRY_URL;
  // Were it thrown, vitest would say that it found no tests, and lose the message.
  const giveUp = (error) => process.exit(reportFailure(error));
  const stack = await startStack({ registry: true, progress: (line) => console.error(line) }).catch(giveUp);
  env.KAFKA_BROKERS = stack.brokers.join(',');
  env.DATABASE_URL = stack.databaseUrl;
  // Ripen would pick SCHEMA_REGISTRY_URL up in every test. Under this name, a test opts in.
  env.RIPEN_TEST_REGISTRY_URL = stack.registryUrl;
  delete env.SCHEMA_REGISTRY_URL;
  // A new registry loads its classes at the first write, which beside busy tests could outlast the client's deadline.
  await fetch(`${stack.registryUrl}/subjects/warm-up/versions`, {
    method: 'POST',
    headers: { 'content-type': 'application/json' },
    body: JSON.stringify({ schema: '"string"' }),
  }).then((response) => response.text());

  // Tests must neither find nor displace a `ripen dev` that the developer has running.
  const state = new Workspace({ title: 'The test run', errorCode: 'closed' });
  env.XDG_STATE_HOME = state.dir;

  return async () => {
    await Promise.all([stack.stop(), state.close()]);
  };
}
