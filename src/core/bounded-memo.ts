/** A cache for pure functions of users' input. It forgets everything when full, which costs nothing on a hit. */
export class BoundedMemo<Key, Value> {
  readonly #values = new Map<Key, Value>();
  readonly #capacity: number;

  constructor(capacity: number) {
    this.#capacity = capacity;
  }

  get(key: Key): Value | undefined {
    return this.#values.get(key);
  }

  /** Stores `value` and returns it. */
  keep(key: Key, value: Value): Value {
    if (this.#values.size >= this.#capacity) this.#values.clear();
    this.#values.set(key, value);
    return value;
  }
}
