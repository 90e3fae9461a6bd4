/** Any text as one word of a POSIX shell's command. It is quoted only if it needs to be. */
export function shellWord(text: string): string {
  return /^\w[\w.,:=@/-]*$/.test(text) ? text : `'${text.replaceAll("'", `'\\''`)}'`;
}
