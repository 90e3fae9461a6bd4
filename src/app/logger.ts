import lazy from '#lazy';
import type { Logger } from '../core/ports.js';

const LEVELS = ['trace', 'debug', 'info', 'warn', 'error', 'fatal', 'silent'];

/** JSON lines on stderr. pino is loaded at the first line, which a healthy producer never writes. */
export function createLogger(level: string): Logger {
  let logger: Logger | undefined;
  const load = (): Logger => {
    const pino = lazy.pino();
    return pino.pino({ name: 'ripen', level }, pino.destination({ fd: 2, sync: true }));
  };
  const at = (name: keyof Logger) => (fields: object, message: string) => {
    if (LEVELS.indexOf(name) < LEVELS.indexOf(level)) return;
    logger ??= load();
    logger[name](fields, message);
  };
  return { debug: at('debug'), info: at('info'), warn: at('warn'), error: at('error') };
}

/** Adds the fields to every line. */
export function withFields(log: Logger, common: object): Logger {
  const at = (name: keyof Logger) => (fields: object, message: string) => log[name]({ ...common, ...fields }, message);
  return { debug: at('debug'), info: at('info'), warn: at('warn'), error: at('error') };
}
