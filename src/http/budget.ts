import { RipenError } from '../core/errors.js';

interface Loan {
  /** Throws if there is no room. */
  take(amount: number): void;
  repay(): void;
}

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

  /** All that a loan takes is held until it is repaid. */
  borrow(): Loan {
    let taken = 0;
    return {
      take: (amount) => {
        if (this.#used + amount > this.limit) {
          throw new RipenError('overloaded', `too many ${this.what} are in progress. Nothing was done: try again.`);
        }
        this.#used += amount;
        taken += amount;
      },
      repay: () => {
        this.#used -= taken;
        taken = 0;
      },
    };
  }

  /** Whatever `work` takes is given back when it ends, which may be after its client has gone. */
  async lend<T>(work: (take: Loan['take']) => Promise<T>): Promise<T> {
    const loan = this.borrow();
    try {
      return await work(loan.take);
    } finally {
      loan.repay();
    }
  }
}
