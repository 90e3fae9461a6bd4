/**
 * When a partition's records were first seen. A producer's timestamp may be any time, as when a stream processor passes
 * on an event's, so unless the broker stamps them, their delay counts from the sighting. The line does not read the
 * records that wait, so it notes where the log ended and when: every record below that offset had arrived by then.
 *
 * Leaving a sighting out makes its records count from a later one. That can make them late, but never early.
 */

interface Sighting {
  end: number;
  atMs: number;
}

/** How many are kept for the length of one delay, which sets how late a record that depends on them can be. */
export const SIGHTINGS_PER_DELAY = 500;
/** Kafka allows 4 KiB beside an offset. */
const PER_NOTE = 100;

export class Sightings {
  /** Oldest first. */
  #list: Sighting[];

  /** `note` is what `toNote` gave the partition's last owner. Any other text is ignored. */
  constructor(
    private readonly delayMs: number,
    note = '',
  ) {
    const pairs = /^seen( \d+@\d+)+$/.test(note) ? [...note.matchAll(/(\d+)@(\d+)/g)] : [];
    this.#list = pairs.map(([, end, atMs]) => ({ end: Number(end), atMs: Number(atMs) }));
  }

  add(end: number, atMs: number): void {
    const last = this.#list.at(-1);
    if (last && (end <= last.end || atMs - last.atMs < this.delayMs / SIGHTINGS_PER_DELAY)) return;
    // Only a line that is stuck has this many. The second is then over a delay old, and so is the third.
    if (this.#list.push({ end, atMs }) > 2 * SIGHTINGS_PER_DELAY) this.#list.splice(1, 1);
  }

  /** Infinity if the record has not been seen. */
  firstSeenMs(offset: number): number {
    return this.#list.find(({ end }) => end > offset)?.atMs ?? Infinity;
  }

  forgetBefore(offset: number): void {
    while (this.#list[0] && this.#list[0].end <= offset) this.#list.shift();
  }

  /** To be committed with an offset, so that a restart does not begin the wait again. */
  toNote(): string {
    const step = Math.ceil(this.#list.length / PER_NOTE);
    const chosen = this.#list.filter((_, index) => index % step === 0 || index === this.#list.length - 1);
    return ['seen', ...chosen.map(({ end, atMs }) => `${end}@${atMs}`)].join(' ');
  }
}
