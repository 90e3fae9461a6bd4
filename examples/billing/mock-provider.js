/**
 * A payment provider that, like real ones, repeats its answer for a repeated idempotency key.
 * `decide(customer)` is asked once per key: 'approve', 'decline', or 'lose-answer' to charge and then time out.
 */
export function mockProvider(decide) {
  const answers = new Map();
  const charged = [];
  return {
    /** A customer for each time that money was taken. */
    charged,
    async charge(customer, idempotencyKey) {
      if (answers.has(idempotencyKey)) return answers.get(idempotencyKey);
      const decision = decide(customer);
      const answer = { approved: decision !== 'decline' };
      answers.set(idempotencyKey, answer);
      if (answer.approved) charged.push(customer);
      if (decision === 'lose-answer') throw new Error('the provider timed out');
      return answer;
    },
  };
}
