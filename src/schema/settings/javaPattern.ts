/**
 * Java's regular expressions, put into JavaScript's. The two look alike and differ quietly, and these decide who a client
 * is. So each piece is spelt anew with the meaning that Java gives it, and a piece that is not known here is refused.
 */
import * as Result from "effect/Result"

export interface JavaPattern {
  /** As Java's `matches`. */
  readonly whole: RegExp
  /** As Java's `find`, with the flag `g`. */
  readonly each: RegExp
  /** The name of each group, if it has one, from group 1 on. */
  readonly groups: ReadonlyArray<string | undefined>
}

interface Piece {
  readonly source: string
  readonly canBeEmpty: boolean
  /** The groups inside it, and those of them that take part in every match of it. */
  readonly groups: ReadonlyArray<number>
  readonly certain: ReadonlyArray<number>
}

class Refused extends Error {}

const SPACES = String.raw`\t-\r `
const WORD = String.raw`[\p{L}\p{Nd}]`
const AFTER_WORD = String.raw`(?<=_|${WORD}\p{Mn}*)`
const BEFORE_WORD = String.raw`(?:(?=_|${WORD})|(?<=${WORD}\p{Mn}*)(?=\p{Mn}))`
const BOUNDARY = `(?:${AFTER_WORD}(?!${BEFORE_WORD})|(?!${AFTER_WORD})${BEFORE_WORD})`
const END = String.raw`(?=$|\r\n$|(?<!\r)\n$|[\r\x85\u2028\u2029]$)`

/** Each as it may stand between brackets. */
const CLASSES: Readonly<Record<string, string>> = {
  d: "\\d",
  D: "\\D",
  w: "\\w",
  W: "\\W",
  s: SPACES,
  S: String.raw`\x00-\x08\x0e-\x1f!-\u{10ffff}`
}
/** Words are those of Java 17, in which a letter need not be ASCII. */
const ANCHORS: Readonly<Record<string, string>> = { A: "^", z: "$", Z: END, b: BOUNDARY, B: `(?!${BOUNDARY})` }
const CONTROLS: Readonly<Record<string, number>> = { t: 9, n: 10, f: 12, r: 13 }

const spelt = (point: number): string => `\\u{${point.toString(16)}}`
const solid = (source: string): Piece => ({ source, canBeEmpty: false, groups: [], certain: [] })
const hollow = (source: string): Piece => ({ ...solid(source), canBeEmpty: true })

class Translator {
  readonly groups: Array<string | undefined> = []
  #rest: string
  #flags = new Set<string>()
  /** The groups that are sure to have matched by this point. */
  #matched: ReadonlyArray<number> = []
  #looksBehind = false

  constructor(pattern: string) {
    this.#rest = pattern
  }

  all(): string {
    const { source } = this.#alternatives()
    if (this.#rest !== "") throw new Refused("a ) has no (")
    return source
  }

  #take(start: RegExp): RegExpExecArray | undefined {
    const match = start.exec(this.#rest) ?? undefined
    this.#rest = this.#rest.slice(match?.[0].length)
    return match
  }

  #unsupported(): Refused {
    return new Refused(
      this.#rest === ""
        ? "the pattern ends too soon"
        : `the pattern cannot be read as Java reads it, ${this.#rest.length} characters from its end`
    )
  }

  #alternatives(): Piece {
    const before = this.#matched
    const branches: Array<Piece> = []
    do {
      branches.push(this.#sequence())
      this.#matched = before
    } while (this.#take(/^\|/))
    return {
      source: branches.map(({ source }) => source).join("|"),
      canBeEmpty: branches.some(({ canBeEmpty }) => canBeEmpty),
      groups: branches.flatMap(({ groups }) => groups),
      certain: branches.length === 1 ? branches[0].certain : []
    }
  }

  #sequence(): Piece {
    const pieces: Array<Piece> = []
    while (/^[^|)]/.test(this.#rest)) {
      const flags = this.#take(/^\(\?([is]*)(?:-([is]*))?\)/)
      if (flags) {
        this.#setFlags(flags)
        continue
      }
      const piece = this.#repeated(this.#atom())
      this.#matched = [...this.#matched, ...piece.certain]
      pieces.push(piece)
    }
    return {
      source: pieces.map(({ source }) => source).join(""),
      canBeEmpty: pieces.every(({ canBeEmpty }) => canBeEmpty),
      groups: pieces.flatMap(({ groups }) => groups),
      certain: pieces.flatMap(({ certain }) => certain)
    }
  }

  #setFlags([, on = "", off = ""]: ReadonlyArray<string | undefined>): void {
    this.#flags = new Set([...this.#flags, ...on.split("")].filter((flag) => !off.includes(flag)))
  }

  #repeated(piece: Piece): Piece {
    const [, count, least, lazy] = this.#take(/^([?*+]|\{(\d{1,9})(?:,\d{0,9})?\})(\??)/) ?? []
    if (count === undefined) return piece
    const { canBeEmpty, certain, groups, source } = piece
    // JavaScript's own ? passes over a match of nothing.
    if (count === "?") return { ...hollow(lazy ? `(?:|${source})` : `(?:${source}|)`), groups }
    if (canBeEmpty) throw new Refused("the pattern repeats something that can match nothing")
    // Java keeps what a group took in an earlier round, and JavaScript forgets it.
    if (groups.length > certain.length) throw new Refused("the pattern repeats an optional group: write (?: for its (")
    if (this.#looksBehind && /[*+]|,\}/.test(count)) throw new Refused("a look-behind has no greatest length")
    const isOptional = count === "*" || Number(least) === 0
    return { source: source + count + lazy, canBeEmpty: isOptional, groups, certain: isOptional ? [] : certain }
  }

  #atom(): Piece {
    if (this.#take(/^\(/)) return this.#group()
    if (this.#take(/^\[/)) return this.#class()
    if (this.#take(/^\./)) return solid(this.#flags.has("s") ? "[^]" : String.raw`[^\n\r\x85\u2028\u2029]`)
    if (this.#take(/^\^/)) return hollow("^")
    if (this.#take(/^\$/)) return hollow(END)
    const [, letter] = this.#take(/^\\([dDwWsSAzZ]|[bB](?!\{))/) ?? []
    if (letter) return letter in CLASSES ? solid(`[${CLASSES[letter]}]`) : hollow(ANCHORS[letter])
    const [, number, name] = this.#take(/^\\(?:([1-9])(?!\d)|k<(\w+)>)/) ?? []
    if (number ?? name) return this.#backReference(number ? Number(number) : this.groups.indexOf(name) + 1)
    if (/^[?*+{]/.test(this.#rest)) throw this.#unsupported()
    const point = this.#character()
    return solid(`[${this.#range(point, point)}]`)
  }

  /** In JavaScript a reference to a group that took no part matches, and in Java it fails. */
  #backReference(group: number): Piece {
    if (this.#matched.includes(group) && !this.#flags.has("i") && !this.#looksBehind) return hollow(`(?:\\${group})`)
    throw new Refused("a back reference must follow a group that always matches, and heed case")
  }

  #group(): Piece {
    const [flags, lookedBehind] = [this.#flags, this.#looksBehind]
    const [, look] = this.#take(/^\?(<?[=!])/) ?? []
    const plain = look ? undefined : this.#take(/^\?([is]*)(?:-([is]*))?:/)
    const [, name] = look || plain ? [] : this.#take(/^\?<([A-Za-z][A-Za-z\d]*)>/) ?? []
    if (name !== undefined && this.groups.includes(name)) throw new Refused("two groups have one name")
    const own = look || plain ? [] : [this.groups.push(name)]
    if (plain) this.#setFlags(plain)
    if (look?.startsWith("<")) this.#looksBehind = true

    const { canBeEmpty, certain, groups, source } = this.#alternatives()
    if (!this.#take(/^\)/)) throw new Refused("a ( has no )")
    this.#flags = flags
    this.#looksBehind = lookedBehind
    if (look && groups.length > 0) throw new Refused("a look-ahead or look-behind holds a group: write (?: for its (")
    if (look) return hollow(`(?${look}${source})`)
    return {
      source: `(${plain ? "?:" : ""}${source})`,
      canBeEmpty,
      groups: [...own, ...groups],
      certain: [...own, ...certain]
    }
  }

  /** A ] that comes first is a character. */
  #class(): Piece {
    let source = this.#take(/^\^/) ? "^" : ""
    const member = (): number => {
      // Java's unions and intersections.
      if (/^(\[|&&)/.test(this.#rest)) throw this.#unsupported()
      return this.#character()
    }
    do {
      const [, letter] = this.#take(/^\\([dDwWsS])/) ?? []
      if (letter) {
        source += CLASSES[letter]
      } else {
        const first = member()
        source += this.#range(first, this.#take(/^-(?!\])/) ? member() : first)
      }
    } while (!this.#take(/^\]/))
    return solid(`[${source}]`)
  }

  #character(): number {
    const match = this.#take(
      /^(?:\\([tnfr])|\\(x[\dA-Fa-f]{2}|u(?![Dd][89A-Fa-f])[\dA-Fa-f]{4})|\\([^A-Za-z\d])|([^\\]))/u
    )
    if (match === undefined) throw this.#unsupported()
    const [, control, hex, escaped, plain] = match
    return control ? CONTROLS[control] : hex ? parseInt(hex.slice(1), 16) : (escaped ?? plain).codePointAt(0) ?? 0
  }

  /** Java's (?i) knows only ASCII. JavaScript's would take the Kelvin sign for a K. */
  #range(first: number, last: number): string {
    const between = (from: number, to: number): string => `${spelt(from)}-${spelt(to)}`
    const shifted = (letterA: number, by: number): string => {
      const [from, to] = [Math.max(first, letterA), Math.min(last, letterA + 25)]
      return from <= to ? between(from + by, to + by) : ""
    }
    return between(first, last) + (this.#flags.has("i") ? shifted(0x41, 32) + shifted(0x61, -32) : "")
  }
}

/** Fails with what is wrong, in words that repeat none of the pattern. */
export const readJavaPattern = (pattern: string): Result.Result<JavaPattern, string> =>
  Result.try({
    try: () => {
      const translator = new Translator(pattern)
      const source = translator.all()
      return { whole: new RegExp(`^(?:${source})$`, "u"), each: new RegExp(source, "gu"), groups: translator.groups }
    },
    catch: (error) =>
      error instanceof Refused ? error.message : "the pattern has a range or a count that is out of order"
  })
