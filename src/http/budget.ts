import { RipenError } from '../core/errors.js';

/** A bound on something that requests hold at once. What does not fit is refused, never queued. */
export class Budget {
  #used = 0;

  constructor(
    private readonly limit: number,
    private readonly what: string,
  ) {}

  get isIdle(): boolean {
    return this.#used === 0;
  }

  /** Whatever `work` takes is given back when it ends, which may be after its client has gone. */
  async lend<T>(work: (take: (amount: number) => void) => Promise<T>): Promise<T> {
    let taken = 0;
    try {
      return await work((amount) => {
        if (this.#used + amount > this.limit) {
          throw new RipenError('overloaded', `too many ${this.what} are in progress. Nothing was done: try again.`);
        }
        this.#used += amount;
        taken += amount;
      });
    } finally {
      this.#used -= taken;
    }
  }
}
