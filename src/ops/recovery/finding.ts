/** What each part of `ripen recover` is given, and gives back. */

export interface RecoveryOptions {
  /** Decide only about this group's effects. */
  group?: string | undefined;
  /** Outside effects of the lost time are taken as done, and not made again. */
  assumeDone?: boolean | undefined;
}

export type Progress = (done: number, total: number) => void;

/** One thing that is wrong. Finding it changes nothing. */
export interface Finding {
  title: string;
  /** What `execute` would do, and what it cannot. */
  plan: string[];
  /** Safe to interrupt and to repeat. If it answers with a text, that is what is left for the operator to do. */
  execute(progress: Progress, signal: AbortSignal): Promise<unknown>;
}

export const iso = (ms: number): string => new Date(ms).toISOString();
