const NEWEST_WEIGHT = 0.1;

/** How long a handler has lately taken for one reminder. It says how many to give the handler at once. */
export class Pace {
  /** Zero until the first call has ended. */
  callMs = 0;

  note(count: number, tookMs: number): void {
    if (count === 0) return;
    const weight = this.callMs === 0 ? 1 : 1 - (1 - NEWEST_WEIGHT) ** count;
    this.callMs += (tookMs / count - this.callMs) * weight;
  }

  /** A call has outlasted a deadline, and may never end. */
  noteOverrun(deadlineMs: number): void {
    this.callMs = Math.max(this.callMs, deadlineMs);
  }

  /** How many calls, `width` at a time, would end within the time. */
  fits(withinMs: number, width: number): number {
    return this.callMs === 0 ? Infinity : width * Math.floor(withinMs / this.callMs);
  }
}
