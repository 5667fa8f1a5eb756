/** The partition that Java's producer, and the default partitioner of KafkaJS, choose for a key: by MurmurHash2. */

const SEED = 0x9747b28c
const MULTIPLIER = 0x5bd1e995

const scramble = (value: number, shift: number): number => Math.imul(value ^ (value >>> shift), MULTIPLIER)

export const partitionOfKey = (key: Uint8Array, partitionCount: number): number => {
  const view = new DataView(key.buffer, key.byteOffset, key.length)
  const wholeBytes = key.length & ~3
  let hash = SEED ^ key.length
  for (let at = 0; at < wholeBytes; at += 4) {
    hash = Math.imul(hash, MULTIPLIER) ^ scramble(Math.imul(view.getInt32(at, true), MULTIPLIER), 24)
  }
  for (let at = wholeBytes; at < key.length; at++) hash ^= key[at] << 8 * (at - wholeBytes)
  if (wholeBytes < key.length) hash = Math.imul(hash, MULTIPLIER)
  hash = scramble(hash, 13)
  return ((hash ^ (hash >>> 15)) & 0x7fffffff) % partitionCount
}
