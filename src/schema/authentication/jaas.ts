/** A JAAS line, as in `org.apache.kafka.common.security.plain.PlainLoginModule required user_alice="secret";`. */

const HEAD = /^\s*[\w.$]+\s+(?:required|requisite|sufficient|optional)(?=[\s;]|$)/i
const TEXT = String.raw`(?:"((?:\\.|[^"\\])*)"|'((?:\\.|[^'\\])*)'|([^\s"'=;]+))`
const OPTION = new RegExp(String.raw`\s*${TEXT}\s*=\s*${TEXT}`, "gy")

/** Java's, so that a password means here what it means to a Java client that is given the same line. */
const ESCAPES: Readonly<Record<string, string>> = { a: "\x07", b: "\b", f: "\f", n: "\n", r: "\r", t: "\t", v: "\v" }

const textOf = ([double, single, bare]: ReadonlyArray<string | undefined>): string =>
  bare ??
    (double ?? single ?? "").replaceAll(
      /\\(?:([0-3][0-7]{2}|[0-7]{1,2})|(.))/g,
      (_, octal: string | undefined, letter: string) =>
        octal ? String.fromCharCode(parseInt(octal, 8)) : ESCAPES[letter] ?? letter
    )

export const JAAS_EXAMPLE = `LoginModule required name="value";`

/** Yields the options of its one module, or undefined if it is no such line. */
export const readJaas = (line: string): ReadonlyMap<string, string> | undefined => {
  const head = HEAD.exec(line)
  if (head === null) return undefined
  const rest = line.slice(head[0].length)
  const options = [...rest.matchAll(OPTION)]
  const ending = rest.slice(options.reduce((length, [whole]) => length + whole.length, 0)).trim()
  if (ending !== ";") return undefined
  return new Map(options.map((match) => [textOf(match.slice(1, 4)), textOf(match.slice(4))]))
}
