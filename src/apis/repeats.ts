/** Kafka refuses every mention of something that one request names twice. */
export const repeatsAmong = (keys: Iterable<string>): (key: string) => boolean => {
  const seen = new Set<string>()
  const repeated = new Set<string>()
  for (const key of keys) (seen.has(key) ? repeated : seen).add(key)
  return (key) => repeated.has(key)
}
