/**
 * When two rows are about the same delivery: core/flow/identity.ts, in SQL. A property test holds the two together.
 * Each function takes the aliases of rows with the ledger's column names.
 */

/** The ledger's key. `group` gives the group's number where `b` has none. */
export const sameDelivery = (a: string, b: string, group = `${b}.group_no`): string =>
  `${a}.id = ${b}.id and ${a}.group_no = ${group}
  and ${a}.occurrence = ${b}.occurrence and ${a}.generation = ${b}.generation`;

/** Whether ledger row `l` can matter to reminder `r`. Of a series' occurrences, only the one at its due time can. */
export const concerns = (l: string, r: string): string => `${l}.id = ${r}.id and ${l}.occurrence in (0, ${r}.due_ms)`;
