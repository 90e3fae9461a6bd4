/** Moves, erasures, snoozes, chains, revisions and second uses, each of one id. The judges yield `[rule, explanation]`. */
import { CANCEL_NOTICE_MS, isAcked, isPut, isStopper, mayStop, ROUNDING_MS } from './promises.mjs';

// `reschedule` may answer false for a reminder that is due "in the next second or two".
const MOVE_NOTICE_MS = 3000;

export const CHAIN = { links: 3, gapMs: 1000 };

const isMove = ({ op }) => op === 'reschedule';

/**
 * Gives a reminder that was moved the `dueTimes` at which it may fire. The workload moves only reminders that have one
 * schedule, with an absolute due time, and awaits each move before the next.
 */
export function withMoves(commands) {
  const moves = commands.filter((command) => isMove(command) && command.moved !== false);
  if (moves.length === 0) return commands;
  const moved = (put) => ({
    ...put,
    dueTimes: moves.reduce((times, move) => [...(isAcked(move) ? [] : times), move.dueMs], [put.dueMs]),
  });
  return commands.map((command) => (isPut(command) ? moved(command) : command));
}

export function* judgeMoves(commands) {
  const put = commands.find(isPut);
  if (!put || !isAcked(put)) return;
  let { dueMs } = put;
  for (const move of commands.filter(isMove)) {
    const earlier = commands.filter((other) => other.sentMs <= move.ackedMs && other.status !== 'aborted');
    const stoppers = earlier.filter((other) => mayStop(other, put));
    if (move.moved === false && stoppers.length === 0 && move.ackedMs < dueMs - MOVE_NOTICE_MS) {
      yield ['move', `it had ${dueMs - move.ackedMs} ms to wait, and was not moved`];
    }
    if (move.moved && stoppers.some((other) => isAcked(other) && other.ackedMs < move.sentMs)) {
      yield ['move', 'it was said to be moved after its cancel'];
    }
    if (move.moved) dueMs = move.dueMs;
  }
}

/** An erasure waits for the handlers' open transactions. Only a `run` attempt that is under way may end after it. */
export function* judgeErasures(commands, { effects, calls }) {
  for (const { ackedMs, kept } of commands.filter((command) => command.op === 'erase' && isAcked(command))) {
    if (kept) yield ['unerased', 'its payload could be read after its erasure'];
    if (calls.length === 0 && effects.some(({ atMs }) => atMs > ackedMs + ROUNDING_MS)) {
      yield ['unerased', 'a handler was given it after its erasure'];
    }
  }
}

/**
 * Only a pull worker learns that its snooze was stored. A call follows that snooze if the worker asked for it
 * afterwards: an earlier answer may reach a frozen worker at any time.
 */
export function* judgeSnoozes(commands, { calls, snoozes }) {
  for (const { ackedMs, untilMs } of snoozes) {
    const later = calls.filter(({ askedMs }) => askedMs > ackedMs);
    if (later.some(({ atMs }) => atMs < untilMs)) yield ['early', 'it was handed out before its snooze had ended'];
    if (later.length > 0 && commands.some((cancel) => endsSnooze(cancel, untilMs))) {
      yield ['cancel-ignored', 'it was cancelled while it was snoozed'];
    }
  }
}

export const endsSnooze = (command, untilMs) =>
  command.op === 'cancel' && isAcked(command) && command.ackedMs <= untilMs - CANCEL_NOTICE_MS;

/** One group's handler of a `chain` replaces its own id with the next link. Every group is owed every link. */
export function withLinks(commands) {
  const linksOf = (put) =>
    Array.from({ length: CHAIN.links }, (_, n) => ({ ...put, version: n + 1, dueMs: put.dueMs + n * CHAIN.gapMs }));
  return commands.flatMap((command) => (command.kind === 'chain' ? linksOf(command) : command));
}

/** A series that is declared again with another payload has it from the notice that a cancel needs. */
export function* judgeRevision(commands, { effects }) {
  const revision = commands.find(({ revises, status }) => revises && status !== 'aborted');
  if (!revision) return;
  for (const { version, dueMs, atMs } of effects) {
    const isOwed = isAcked(revision) && dueMs >= revision.ackedMs + CANCEL_NOTICE_MS;
    if (version === revision.version ? atMs < revision.sentMs : isOwed) {
      yield ['revision', `its occurrence at ${dueMs} had version ${version}`];
    }
  }
}

/** But for its payload it is still the one series, so the other rules see the first version only. */
export function unrevised(commands, effects) {
  const isRevised = ({ version }) => commands.some((c) => c.revises && c.version === version && c.status !== 'aborted');
  return effects.map((effect) => (isRevised(effect) ? { ...effect, version: commands[0].version } : effect));
}

/** The two schedules of an id, if they differ in their payload and nothing came between. */
export function rivalsIn(commands) {
  const live = commands.filter(({ status }) => status !== 'aborted');
  const [first, second] = live.filter(isPut);
  const areRivals = second && first.version !== second.version && !live.some((other) => isStopper(other, first));
  return areRivals ? [first, second] : [];
}

/** One rival may take effect. The other is an `id-conflict`, unless it asked to be dropped. */
export function* judgeRivals(commands, { effects }, hasConflict) {
  const [first, second] = rivalsIn(commands);
  if (!second) return;
  if (new Set(effects.map(({ version }) => version)).size > 1) yield ['repeated', 'both of its uses took effect'];
  if (!isAcked(first)) return;
  if (second.keepFirst) {
    if (effects.some(({ version }) => version === second.version)) yield ['keep-first', 'its second use took effect'];
    if (hasConflict) yield ['keep-first', 'its second use became an id-conflict'];
  } else if (isAcked(second) && !hasConflict) yield ['lost', 'one of its two uses vanished, with no id-conflict'];
}

/** Takes the rival that lost for one that may never have arrived, so that it is not owed. */
export function withoutLoser(commands, effects) {
  const [first, second] = rivalsIn(commands);
  const loser = effects.some(({ version }) => version === second?.version) ? first : second;
  return commands.map((command) => (command === loser ? { ...command, status: 'unknown' } : command));
}
