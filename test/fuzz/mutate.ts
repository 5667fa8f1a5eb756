/** Small changes to sound bytes, of the kinds that find faults in parsers. */

/** Lengths, counts and varints at their edges, and the separators of SASL's messages. */
const TOKENS = [
  ...[
    "00",
    "01",
    "7f",
    "80",
    "ff",
    "7fff",
    "8000",
    "ffff",
    "7fffffff",
    "80000000",
    "ffffffff",
    "00010000",
    "ffffffff0f"
  ]
    .map((hex) => Buffer.from(hex, "hex")),
  Buffer.alloc(10, 0xff),
  ...[",", "=", "=2C", ",p=", "\0"].map((text) => Buffer.from(text))
]

export const chooser = (random) => {
  const below = (limit) => Math.floor(random() * limit)
  return { random, below, pick: (choices) => choices[below(choices.length)] }
}

const spliced = (bytes, at, dropped, ...inserted) =>
  Buffer.concat([bytes.subarray(0, at), ...inserted, bytes.subarray(at + dropped)])

const MUTATIONS = [
  (bytes, at, { below }) => spliced(bytes, at, 1, Buffer.of(bytes[at] ^ 1 << below(8))),
  (bytes, at, { below }) => spliced(bytes, at, 1, Buffer.of(bytes[at] + below(9) - 4)),
  (bytes, at, { below }) => spliced(bytes, at, 1, Buffer.of(below(256))),
  (bytes, at, { pick }) => {
    const token = pick(TOKENS)
    return spliced(bytes, at, token.length, token)
  },
  (bytes, at, { pick }) => spliced(bytes, at, 0, pick(TOKENS)),
  (bytes, at, { below }) => spliced(bytes, at, 1 + below(8)),
  (bytes, at) => bytes.subarray(0, at),
  (bytes, at, { below }) =>
    spliced(bytes, at, 0, ...Array(1 + below(2 ** below(9))).fill(bytes.subarray(at, at + 1 + below(16)))),
  (bytes, at, { below }, other) => spliced(bytes, at, below(16), other.subarray(below(other.length)))
]

/** One of `seeds`, changed from one to four times. */
export const mutant = (seeds, choose) => {
  let bytes = Buffer.from(choose.pick(seeds))
  for (let left = 1 + choose.below(1 + choose.below(4)); left > 0; left--) {
    bytes = choose.pick(MUTATIONS)(bytes, choose.below(bytes.length), choose, choose.pick(seeds))
  }
  return bytes
}
