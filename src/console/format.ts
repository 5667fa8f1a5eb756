/** Numbers and times, as the console words them. */

const whole = new Intl.NumberFormat("en")
const short = new Intl.NumberFormat("en", { notation: "compact", maximumSignificantDigits: 3 })
const rounded = new Intl.NumberFormat("en", { maximumSignificantDigits: 3 })
const BYTE_UNITS = ["B", "KiB", "MiB", "GiB", "TiB"]

export const count = (value: number | null): string => value === null ? "–" : whole.format(value)

export const counted = (value: number, noun: string): string => `${count(value)} ${noun}${value === 1 ? "" : "s"}`

export const compact = (value: number): string => short.format(Math.round(value * 10) / 10)

export const percent = (share: number): string => `${Math.round(100 * share)}%`

export const bytes = (value: number | null): string => {
  if (value === null) return "–"
  const power = Math.min(BYTE_UNITS.length - 1, Math.floor(Math.log2(Math.max(1, value)) / 10))
  return `${power === 0 ? Math.round(value) : rounded.format(value / 1024 ** power)} ${BYTE_UNITS[power]}`
}

export const duration = (ms: number): string =>
  ms >= 1000 ? `${rounded.format(ms / 1000)} s` : ms >= 1 ? `${rounded.format(ms)} ms` : `${Math.round(ms * 1000)} µs`

/** Local time. A producer may send any number at all. */
export const moment = (timestamp: number): string => {
  const date = new Date(timestamp)
  const local = new Date(timestamp - date.getTimezoneOffset() * 60_000)
  if (timestamp < 0 || Number.isNaN(local.getTime())) return "–"
  return local.toISOString().replace("T", " ").replace("Z", "")
}

export const sumOf = <A>(items: ReadonlyArray<A>, valueOf: (item: A) => number): number =>
  items.reduce((sum, item) => sum + valueOf(item), 0)
