/** How many more pending rows a process may add to a lane. All that write to the lane at once share one. */
export class PendingRoom {
  #left = 0;
  /** Taken, but perhaps not yet committed, and so missing from a count. */
  #taken = 0;
  #counting: Promise<void> | undefined;

  constructor(
    private readonly cap: number,
    private readonly countRows: () => Promise<number>,
  ) {}

  get isLeft(): boolean {
    return this.#left > 0;
  }

  take(): void {
    this.#left--;
    this.#taken++;
  }

  /** After a commit, which added more rows than were taken if handlers failed. */
  settle(taken: number, added: number): void {
    this.#taken -= taken;
    this.#left -= Math.max(added - taken, 0);
  }

  recount(): Promise<void> {
    this.#counting ??= this.#count().finally(() => (this.#counting = undefined));
    return this.#counting;
  }

  async #count(): Promise<void> {
    const taken = this.#taken;
    const rows = await this.countRows();
    // An eighth of what is free, so that several processes filling it at once do not each take all of it.
    this.#left = Math.ceil((this.cap - rows - taken) / 8);
  }
}
