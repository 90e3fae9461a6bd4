/** The duties of `serve`. `targets` runs only where target topics are allowed. */
export const ROLES = ['router', 'tier', 'release', 'scanner', 'relay', 'catalog', 'janitor', 'targets'] as const;
export type Role = (typeof ROLES)[number];
