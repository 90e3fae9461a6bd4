import { isRipenError, messageOf } from '../../core/errors.js';

/** Only a `problem` makes an installation unhealthy. A check is `skipped` when it has nothing to go by. */
export type Status = 'ok' | 'skipped' | 'warning' | 'problem';

export interface Result {
  status: Status;
  message: string;
  /** Every warning and problem has one. */
  fix?: string;
}

export interface Finding extends Result {
  check: string;
}

export const ok = (message: string): Result => ({ status: 'ok', message });
export const skipped = (message: string): Result => ({ status: 'skipped', message });
export const warning = (message: string, fix: string): Result => ({ status: 'warning', message, fix });
export const problem = (message: string, fix: string): Result => ({ status: 'problem', message, fix });

export function orOk(results: Result[], message: string): Result[] {
  return results.length > 0 ? results : [ok(message)];
}

/** Ripen's messages give the cause and then the way out. `otherwise` is the fix for one that gives none. */
export function fromMessage(text: string, otherwise: string): Result {
  const [, cause, way] = /^(.*?)[.:] ((?:Run|Check|check|Set|Grant|Upgrade) .*)$/s.exec(text) ?? [];
  return cause && way ? problem(`${cause}.`, way.replace(/^c/, 'C')) : problem(text, otherwise);
}

export function fromError(error: unknown): Result {
  const otherwise = isRipenError(error, 'kafka-unavailable')
    ? 'Check that Kafka is running, KAFKA_BROKERS, and whether that port needs TLS or SASL.'
    : "Look at the server's own log, then run `ripen doctor` again.";
  return fromMessage(messageOf(error), otherwise);
}

/** The first few, so that a fault shared by every topic stays one line. */
export function some(names: readonly string[]): string {
  const shown = names.slice(0, 3).map((name) => JSON.stringify(name));
  return shown.join(', ') + (names.length > shown.length ? ` and ${names.length - shown.length} more` : '');
}
