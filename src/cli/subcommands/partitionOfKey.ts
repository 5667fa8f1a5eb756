const SEED = 0x9747b28c
const MULTIPLIER = 0x5bd1e995

/** MurmurHash2, with Kafka's seed. */
const hashOf = (key: Buffer): number => {
  const tailBytes = key.length % 4
  let hash = SEED ^ key.length
  for (let at = 0; at < key.length - tailBytes; at += 4) {
    const word = Math.imul(key.readInt32LE(at), MULTIPLIER)
    hash = Math.imul(hash, MULTIPLIER) ^ Math.imul(word ^ word >>> 24, MULTIPLIER)
  }
  if (tailBytes > 0) hash = Math.imul(hash ^ key.readUIntLE(key.length - tailBytes, tailBytes), MULTIPLIER)
  hash = Math.imul(hash ^ hash >>> 13, MULTIPLIER)
  return hash ^ hash >>> 15
}

/** Where the Java client and KafkaJS put this key. */
export const partitionOfKey = (key: Buffer, partitionCount: number): number =>
  (hashOf(key) & 0x7fffffff) % partitionCount
