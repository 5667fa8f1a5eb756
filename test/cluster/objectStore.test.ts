/** Our use of S3, against a server that misbehaves in the ways that S3's documentation allows. */
import { assert, it } from "@effect/vitest"
import * as Effect from "effect/Effect"
import * as Fiber from "effect/Fiber"
import * as Queue from "effect/Queue"
import * as TestClock from "effect/testing/TestClock"
import { createHash } from "node:crypto"
import { once } from "node:events"
import { createServer } from "node:http"
import { buffer } from "node:stream/consumers"
import { setTimeout as sleep } from "node:timers/promises"
import { openBucket } from "../../src/cluster/s3.ts"
import { range } from "../log/support.ts"

process.env.AWS_SDK_JS_NODE_VERSION_SUPPORT_WARNING_DISABLED = "true"
process.env.AWS_EC2_METADATA_DISABLED = "true"

const test = (name, body) => it.effect(name, () => Effect.gen(body))
const SMALL = Buffer.from("0123456789")
const LARGE = Buffer.alloc(2 ** 22, "large")
/** Lets what has been sent over loopback arrive. No timer of the product's runs on this clock. */
const settle = Effect.promise(() => sleep(20))

/** The test answers each request itself. */
const newStore = Effect.fnUntraced(function*(prefix = "") {
  const requests = yield* Queue.unbounded()
  const sockets = []
  const server = createServer((request, response) => Queue.offerUnsafe(requests, { request, response }))
  server.on("connection", (socket) => sockets.push(socket))
  yield* Effect.promise(() => once(server.listen(0, "127.0.0.1"), "listening"))
  yield* Effect.addFinalizer(() => Effect.sync(() => server.close().closeAllConnections()))
  const traffic = { objectRequestsTotal: 0 }
  const endpoint = `http://127.0.0.1:${server.address().port}`
  const credentials = { accessKeyId: "key", secretAccessKey: "secret" }
  const objects = yield* openBucket({ url: `s3://b${prefix}`, endpoint, region: "here", credentials }, "f", traffic)
  const next = Queue.take(requests)
  /** Reads the next request, and answers it. */
  const answer = Effect.fnUntraced(function*(status = 200, text = "") {
    const { request, response } = yield* next
    const body = yield* Effect.promise(() => buffer(request))
    response.writeHead(status).end(text)
    return { body, url: request.url, headers: request.headers, socket: request.socket }
  })
  const served = (call, status, text) => Effect.all([call, answer(status, text)], { concurrency: 2 })
  return { objects, next, answer, served, sockets, traffic }
})

const errorOf = (code) => `<Error><Code>${code}</Code><Message>No</Message></Error>`

const CALLS = {
  "a small upload": (objects) => objects.put("a", SMALL),
  "a large upload": (objects) => objects.put("a", LARGE),
  "a download": (objects) => objects.get("a", 0, 10)
}
for (const [name, call] of Object.entries(CALLS)) {
  test(`${name} that hangs is tried again after 2 s, on a new socket`, function*() {
    const { answer, next, objects, sockets, traffic } = yield* newStore()
    const warming = yield* Effect.forkChild(Effect.all([call(objects), call(objects)], { concurrency: 2 }))
    for (const { request, response } of [yield* next, yield* next]) request.resume().on("end", () => response.end())
    yield* Fiber.join(warming)

    const calling = yield* Effect.forkChild(call(objects))
    const { request } = yield* next
    yield* Effect.promise(() => buffer(request))
    const abandoned = once(request.socket, "close")
    yield* TestClock.adjust(1999)
    yield* settle
    assert.equal(traffic.objectRequestsTotal, 3)
    yield* TestClock.adjust(1)
    assert.equal(sockets.indexOf((yield* answer()).socket), 2)
    yield* Fiber.join(calling)
    yield* Effect.promise(() => abandoned)
  })
}

test("a silent store gets three tries in 10 s", function*() {
  const { next, objects, traffic } = yield* newStore()
  const calling = yield* Effect.forkChild(Effect.flip(objects.put("a", SMALL)))
  for (const waitMs of [2000, 4000, 4000]) yield* Effect.andThen(next, TestClock.adjust(waitMs))
  assert.include((yield* Fiber.join(calling)).message, "did not answer in 10000 ms")
  assert.equal(traffic.objectRequestsTotal, 3)
})

test("a slow upload still counts after a second try has joined it, and failed", function*() {
  const { answer, next, objects } = yield* newStore()
  const calling = yield* Effect.forkChild(objects.put("a", LARGE))
  const { request, response } = yield* next
  yield* Effect.promise(() => buffer(request))
  yield* TestClock.adjust(2000)
  yield* answer(403, errorOf("AccessDenied"))
  yield* Effect.andThen(settle, TestClock.adjust(15_000))
  response.end()
  yield* Fiber.join(calling)
})

test("an upload that keeps moving may take long, and is sent once", function*() {
  const { next, objects, traffic } = yield* newStore()
  const calling = yield* Effect.forkChild(objects.put("a", Buffer.alloc(2 ** 27)))
  const { request, response } = yield* next
  let [readBytes, allowedBytes] = [0, 0]
  request.on("data", ({ length }) => (readBytes += length) >= allowedBytes && request.pause())
  // It stops well before the end, which the system's buffers hide.
  for (const _ of range(12)) {
    allowedBytes += 7 * 2 ** 20
    yield* Effect.promise(() => once(request.resume(), "pause"))
    yield* TestClock.adjust(900)
  }
  allowedBytes = Infinity
  request.resume().on("end", () => response.end())
  yield* Fiber.join(calling)
  assert.equal(traffic.objectRequestsTotal, 1)
})

test("a download that keeps moving is asked for once, and one that stops or is cut short again", function*() {
  const { answer, next, objects, traffic } = yield* newStore()
  for (const breakOff of [() => {}, (response) => response.destroy()]) {
    traffic.objectRequestsTotal = 0
    const calling = yield* Effect.forkChild(objects.get("a", 0, 10))
    const { response } = yield* next
    response.writeHead(206, { "content-length": 10 })
    for (const _ of range(3)) {
      response.write("x")
      yield* Effect.andThen(settle, TestClock.adjust(900))
    }
    assert.equal(traffic.objectRequestsTotal, 1)
    breakOff(response)
    yield* Effect.andThen(settle, TestClock.adjust(2000))
    yield* answer(206, SMALL)
    assert.deepEqual(yield* Fiber.join(calling), SMALL)
  }
})

test("throttling that outlasts the client's own tries is waited out, and a refusal is not", function*() {
  const { answer, objects, served } = yield* newStore()
  const calling = yield* Effect.forkChild(objects.put("a", LARGE))
  for (const _ of range(3)) yield* answer(503, errorOf("ServiceUnavailable"))
  yield* Effect.andThen(settle, TestClock.adjust(2000))
  assert.isTrue(LARGE.equals((yield* answer()).body))
  yield* Fiber.join(calling)
  const [{ message }] = yield* served(Effect.flip(objects.put("a", SMALL)), 403, errorOf("AccessDenied"))
  assert.include(message, "403 AccessDenied")
})

test("large uploads share a socket, and are signed whole", function*() {
  const { objects, served, sockets } = yield* newStore()
  for (const _ of range(3)) {
    const [, { headers }] = yield* served(objects.put("a", LARGE))
    assert.equal(headers["x-amz-content-sha256"], createHash("sha256").update(LARGE).digest("hex"))
  }
  assert.lengthOf(sockets, 1)
})

test("a range is cut from an answer that ignores it", function*() {
  const { objects, served } = yield* newStore()
  assert.equal(String((yield* served(objects.get("a", 2, 3), 200, SMALL))[0]), "234")
})

test("a listing goes on past pages with no names", function*() {
  const { answer, objects } = yield* newStore()
  const page = (key, token) =>
    `<ListBucketResult><IsTruncated>true</IsTruncated><NextContinuationToken>${token}</NextContinuationToken>` +
    `${key && `<Contents><Key>${key}</Key></Contents>`}</ListBucketResult>`
  const listing = yield* Effect.forkChild(objects.list(""))
  yield* answer(200, page("f/", "one"))
  assert.include((yield* answer(200, page("", "two"))).url, "continuation-token=one")
  assert.include((yield* answer(200, page("f/a", "three"))).url, "continuation-token=two")
  assert.deepEqual(yield* Fiber.join(listing), ["a"])
})

test("a deletion carries its MD5 and no other checksum, and yields what was kept", function*() {
  const { objects, served } = yield* newStore()
  const refusal = (name, code) => errorOf(code).replace("<Code>", `<Key>f/${name}</Key><Code>`)
  const result = `<DeleteResult>${refusal("a", "NoSuchKey")}${refusal("b", "AccessDenied")}</DeleteResult>`
  const [kept, { body, headers }] = yield* served(objects.remove(["a", "b", "é"]), 200, result)
  assert.deepEqual(kept, [{ name: "b", reason: "AccessDenied: No" }])
  assert.equal(headers["content-md5"], createHash("md5").update(body).digest("base64"))
  assert.notMatch(Object.keys(headers).join(), /checksum/)
})

test("a prefix that leaves no room for an object's name is refused", function*() {
  assert.include((yield* Effect.flip(newStore(`/${"é".repeat(486)}`))).message, "2 bytes too long")
})
