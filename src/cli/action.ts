/** The wrapper around every command. It gives the command its options, its connections and a signal to stop. */
import type { Command } from 'commander';
import type { Connections } from '../app/connections.js';
import type { Environment } from '../app/settings.js';
import { audited } from './audited.js';
import { environmentOf } from './flags/settings.js';
import { EXIT, reportFailure } from './output/failure.js';
import { stopSignal } from './signals.js';

export interface LocalInvocation<Options> {
  options: Options;
  /** The positional arguments. */
  args: string[];
  json: boolean;
  /** The environment, with the settings' flags laid over it. */
  env: Environment;
  /** Call it for a signal that aborts at SIGINT or SIGTERM. Until it is called, those end the process at once. */
  stopSignal(): AbortSignal;
}

export interface Invocation<Options> extends LocalInvocation<Options> {
  /** Nothing is contacted until it is used. Closed when the command ends. */
  connections: Connections;
}

/** May resolve with an exit code, such as `EXIT.unhealthy`. */
type Run<Given> = (invocation: Given, command: Command) => Promise<unknown>;
type Action = (this: Command) => Promise<void>;

/** For a command that needs no server. */
export function localAction<Options = object>(run: Run<LocalInvocation<Options>>): Action {
  return async function () {
    try {
      const code = await run(
        {
          options: this.opts() as Options,
          args: this.args,
          json: this.optsWithGlobals().json === true,
          env: environmentOf(this),
          stopSignal,
        },
        this,
      );
      process.exitCode = typeof code === 'number' ? code : EXIT.fine;
    } catch (error) {
      process.exitCode = reportFailure(error, this);
    }
  };
}

/** `logLevel` applies unless the user sets one. The default keeps retries' warnings from writing the one sentence. */
export function action<Options = object>(run: Run<Invocation<Options>>, { logLevel = 'error' } = {}): Action {
  return localAction<Options>(async (invocation, command) => {
    const { Connections } = await import('../app/connections.js');
    const { env } = invocation;
    const connections = new Connections({}, { ...env, RIPEN_LOG_LEVEL: env.RIPEN_LOG_LEVEL || logLevel });
    try {
      return await audited(command, connections, () => run({ ...invocation, connections }, command));
    } finally {
      await connections.close();
    }
  });
}
