/** Our use of S3, against two makers' stores. test/cluster/objectStore.test.ts has the ones that misbehave. */
import { assert } from "@effect/vitest"
import { randomBytes, randomUUID } from "node:crypto"
import { beforeAll, inject } from "vitest"
import { openBucket } from "../src/cluster/s3.ts"
import { range } from "../test/log/support.ts"
import { BUCKET, s3Options, startMinio } from "./support/servers.ts"
import { test } from "./support/site.ts"

const ports = { SeaweedFS: inject("ports").s3, MinIO: 0 }
beforeAll(async () => void (ports.MinIO = (await startMinio()).port))

for (const store of Object.keys(ports)) {
  const open = (prefix) =>
    openBucket({ url: `s3://${BUCKET}/${prefix}`, ...s3Options(ports[store]) }, randomUUID(), {
      objectRequestsTotal: 0
    })

  for (const prefix of [" a b+c/d%20e", `<é&amp;ü>'"=;,!*(日本)`]) {
    test(`${store} stores, lists and deletes under "${prefix}"`, function*() {
      const objects = yield* open(prefix)
      for (const name of ["a", "b", "c"]) yield* objects.put(name, Buffer.from(name))
      assert.deepEqual([yield* objects.list(""), yield* objects.list("a")], [["a", "b", "c"], ["b", "c"]])
      assert.deepEqual(
        yield* objects.remove(["a", "c", ...range(store === "MinIO" ? 998 : 1).map((each) => `never-${each}`)]),
        []
      )
      assert.deepEqual([yield* objects.list(""), yield* objects.list("b")], [["b"], []])
      assert.isUndefined(yield* objects.get("a", 0, 1))
    })
  }

  test(`${store} gives any range of a large object, and nothing past its end`, function*() {
    const objects = yield* open("large")
    const bytes = randomBytes(2 ** 22 + 10).subarray(3)
    yield* objects.put("a", bytes)
    for (const position of [0, 2 ** 21 + 1, bytes.length - 1, bytes.length, 2 ** 23]) {
      assert.isTrue(bytes.subarray(position, position + 2 ** 21).equals(yield* objects.get("a", position, 2 ** 21)))
    }
  })
}
