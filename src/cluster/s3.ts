/**
 * An ObjectStore on AWS's client, which finds credentials and a region in the usual places. The client repeats a request
 * that fails, but would wait for ever for one that hangs. Every request here may safely be sent twice.
 */
import * as S3 from "@aws-sdk/client-s3"
import * as Clock from "effect/Clock"
import * as Deferred from "effect/Deferred"
import * as Effect from "effect/Effect"
import type * as Scope from "effect/Scope"
import * as Semaphore from "effect/Semaphore"
import { createHash } from "node:crypto"
import { Agent as HttpAgent } from "node:http"
import { Agent as HttpsAgent } from "node:https"
import { Readable } from "node:stream"
import { monotonicMs } from "../runtime/time.ts"
import type { StorageTraffic } from "../services/Cluster.ts"
import { failed, type ObjectStore, within } from "../services/clusterStorage.ts"
import type { StorageError } from "../services/StorageError.ts"

/** For each try, how long nothing may move before the next one joins it, or the call fails. The first two are AWS's advice. */
const PATIENCE_MS = [2000, 4000, 4000]
/** Listing or deleting a thousand objects takes some stores a while, and no client waits for it. */
const COLLECTING_PATIENCE_MS = [30_000]
/** However steadily it moves. Well within the collector's grace, after which an upload could not be committed. */
const CALL_TIMEOUT_MS = 120_000
/** Uploads have as many again. Each call has a socket for each try. */
const CALLS_MAX = 50
const TURN_TIMEOUT_MS = 10_000
/** A larger upload is handed to its socket in pieces of this size, to see it move. */
const PIECE_BYTES = 256 * 1024
/** The system may hold this much of an upload, whose leaving cannot be seen, and is taken to send it at this rate. */
const UNSEEN = { bytesMax: 4 * 2 ** 20, bytesPerMs: 512 }
/** A listing may have any number of empty pages, where a bucket with versions holds only marks of deletion. */
const EMPTY_PAGES_MAX = 1000
/** S3 takes keys of 1,024 bytes, and this leaves room for an object's name. */
const PREFIX_BYTES_MAX = 973

export interface S3Options {
  /** `s3://bucket`, with a prefix or without. */
  readonly url: string
  /** For a store other than AWS's. */
  readonly endpoint?: string | undefined
  readonly region?: string | undefined
  readonly credentials?: { readonly accessKeyId: string; readonly secretAccessKey: string } | undefined
}

const LOCATION = /^s3:\/\/([\w.-]+)((?:\/[^/?#@]+)*)\/?$/

/** What the client's middleware is handed, but does not declare. */
interface HttpRequest {
  readonly headers: Record<string, string>
  readonly body: string
}

/** One try of a request. It calls `onProgress` whenever bytes move. */
type Send<A> = (client: S3.S3Client, options: { abortSignal: AbortSignal }, onProgress: () => void) => Promise<A>

class CutShort extends Error {}

const statusOf = (cause: unknown): number | undefined =>
  cause instanceof Error ? (cause as Partial<S3.S3ServiceException>).$metadata?.httpStatusCode : undefined

/** The client has used up its own tries within about a second, and does not count a download's body as its business. */
const mayPass = (cause: unknown): boolean =>
  cause instanceof CutShort || [429, 500, 502, 503, 504].includes(statusOf(cause) ?? 0)

const failureOf = (cause: unknown): StorageError => {
  if (!(cause instanceof Error)) return failed(`Object store: ${String(cause)}`)
  const status = statusOf(cause)
  return failed(`Object store: ${cause.message || cause.name}${status ? ` (${status} ${cause.name})` : ""}`)
}

/** A client with sockets of its own. A slow try is joined by the next and not replaced, since it may be nearly done. */
const makeCaller = Effect.fnUntraced(function*({ credentials, endpoint, region }: S3Options, traffic: StorageTraffic) {
  const clock = yield* Clock.Clock
  const turns = Semaphore.makeUnsafe(CALLS_MAX)
  const pooled = { keepAlive: true, maxFreeSockets: CALLS_MAX }
  const agents = { httpAgent: new HttpAgent(pooled), httpsAgent: new HttpsAgent(pooled) }
  const client = new S3.S3Client({
    ...(endpoint !== undefined && { endpoint, forcePathStyle: true }),
    ...(region !== undefined && { region }),
    ...(credentials !== undefined && { credentials }),
    requestHandler: agents,
    // Asking leave to send a large body costs a round trip.
    expectContinueHeader: false,
    // Batches carry checksums of their own, and not every store knows AWS's.
    requestChecksumCalculation: "WHEN_REQUIRED",
    responseChecksumValidation: "WHEN_REQUIRED"
  })
  yield* Effect.addFinalizer(() => Effect.sync(() => client.destroy()))
  // This step runs for each attempt, which is what a store charges for.
  client.middlewareStack.add((next) => (request) => {
    traffic.objectRequestsTotal++
    return next(request)
  }, { step: "deserialize" })

  /** What silenced one socket may have silenced them all, and a new one looks the store's address up again. */
  const closeIdleSockets = (): void => {
    const idle = Object.values(agents).flatMap(({ freeSockets }) => Object.values(freeSockets).flat())
    for (const socket of idle) socket?.destroy()
  }

  const persist = Effect.fnUntraced(function*<A>(patienceMs: ReadonlyArray<number>, send: Send<A>) {
    const outcome = Deferred.makeUnsafe<A, StorageError>()
    let [movedMs, running] = [0, 0]
    let failure: StorageError | undefined
    const onProgress = (): void => void (movedMs = monotonicMs(clock))

    const tryOnce = (isLast: boolean) =>
      Effect.matchEffect(
        Effect.tryPromise({ try: (abortSignal) => send(client, { abortSignal }, onProgress), catch: (cause) => cause }),
        {
          onSuccess: (value) => Deferred.succeed(outcome, value),
          onFailure: (cause) => {
            failure = failureOf(cause)
            return --running === 0 && (isLast || !mayPass(cause)) ? Deferred.fail(outcome, failure) : Effect.void
          }
        }
      )

    for (const [index, quietMs] of patienceMs.entries()) {
      running++
      onProgress()
      yield* Effect.forkChild(tryOnce(index === patienceMs.length - 1), { startImmediately: true })
      for (let leftMs = quietMs; leftMs > 0; leftMs = movedMs + quietMs - monotonicMs(clock)) {
        const answer = yield* Effect.timeoutOption(Deferred.await(outcome), Math.ceil(leftMs))
        if (answer._tag === "Some") return answer.value
      }
      closeIdleSockets()
    }
    const silenceMs = Math.round(patienceMs.reduce((sum, each) => sum + each))
    return yield* failure ?? failed(`The object store did not answer in ${silenceMs} ms`)
  }, within(CALL_TIMEOUT_MS, "The object store"))

  // Waiting for a turn is no silence, so it comes first.
  return <A>(patienceMs: ReadonlyArray<number>, send: Send<A>): Effect.Effect<A, StorageError> =>
    Effect.scoped(Effect.andThen(
      within(TURN_TIMEOUT_MS, "Waiting for earlier requests to the object store")(turns.takeScoped(1)),
      persist(patienceMs, send)
    ))
})

function* piecesOf(bytes: Uint8Array, onProgress: () => void): Generator<Uint8Array> {
  for (let position = 0; position < bytes.length; position += PIECE_BYTES) {
    onProgress()
    yield bytes.subarray(position, position + PIECE_BYTES)
  }
}

/** The client signs and repeats only a body that it has whole, so this becomes a stream at the last step. */
const largeUpload = (input: S3.PutObjectCommandInput & { Body: Uint8Array }, onProgress: () => void) => {
  const command = new S3.PutObjectCommand(input)
  command.middlewareStack.add((next) => (call) => {
    const body = Readable.from(piecesOf(input.Body, onProgress), { highWaterMark: 1 })
    return next({ ...call, request: { ...(call.request as HttpRequest), body } })
  }, { step: "deserialize" })
  return command
}

/** The client would send a CRC in place of the MD5 that every store takes, and that older ones insist on. */
const deletion = (input: S3.DeleteObjectsCommandInput) => {
  const command = new S3.DeleteObjectsCommand(input)
  command.middlewareStack.add((next) => (call) => {
    const { body, headers } = call.request as HttpRequest
    delete headers["x-amz-checksum-crc32"]
    delete headers["x-amz-sdk-checksum-algorithm"]
    headers["content-md5"] = createHash("md5").update(body).digest("base64")
    return next(call)
  }, { step: "build", priority: "low" })
  return command
}

const download = async (body: Readable, onProgress: () => void): Promise<Uint8Array> => {
  const pieces: Array<Uint8Array> = []
  try {
    onProgress()
    for await (const piece of body as AsyncIterable<Uint8Array>) {
      pieces.push(piece)
      onProgress()
    }
  } catch (cause) {
    throw new CutShort("A download was cut short", { cause })
  }
  return Buffer.concat(pieces)
}

export const openBucket = Effect.fnUntraced(function*(
  options: S3Options,
  folder: string,
  traffic: StorageTraffic
): Effect.fn.Return<ObjectStore, StorageError, Scope.Scope> {
  const { endpoint, url } = options
  const location = LOCATION.exec(url)
  if (location === null) {
    return yield* failed("The object store's URL must look like s3://bucket/prefix, with no credentials in it")
  }
  if (endpoint !== undefined && !(/^https?:\/\/[^@]+$/.test(endpoint) && URL.canParse(endpoint))) {
    return yield* failed("The object store's endpoint must look like https://host:port, with no credentials in it")
  }
  const Bucket = location[1]
  const prefix = `${location[2]}/${folder}/`.slice(1)
  const excessBytes = Buffer.byteLength(prefix) - PREFIX_BYTES_MAX
  if (excessBytes > 0) return yield* failed(`The object store's prefix is ${excessBytes} bytes too long for S3's keys`)
  // Uploads have sockets of their own, so that they never wait behind a consumer's downloads.
  const [call, upload] = [yield* makeCaller(options, traffic), yield* makeCaller(options, traffic)]

  return {
    put: (name, Body) => {
      const input = { Bucket, Key: prefix + name, Body }
      if (Body.length <= PIECE_BYTES) {
        return Effect.asVoid(upload(PATIENCE_MS, (client, how) => client.send(new S3.PutObjectCommand(input), how)))
      }
      // On a slow link a third copy would only take time from the first.
      const [first, second, third] = PATIENCE_MS
      const patienceMs = [first, second + third + Math.min(Body.length, UNSEEN.bytesMax) / UNSEEN.bytesPerMs]
      return Effect.asVoid(
        upload(patienceMs, (client, how, onProgress) => client.send(largeUpload(input, onProgress), how))
      )
    },

    get: (name, position, length) =>
      call(PATIENCE_MS, (client, how, onProgress) => {
        const Range = `bytes=${position}-${position + length - 1}`
        return client.send(new S3.GetObjectCommand({ Bucket, Key: prefix + name, Range }), how).then(
          async ({ $metadata, Body, ContentRange }) => {
            const bytes = await download(Body as Readable, onProgress)
            // HTTP lets a server, or a proxy before it, answer a range with the whole.
            const isWhole = $metadata.httpStatusCode === 200 && ContentRange === undefined
            return isWhole ? bytes.subarray(position, position + length) : bytes
          },
          (cause: unknown) => {
            if (cause instanceof S3.NoSuchKey) return undefined
            // The object ends before the range begins.
            return statusOf(cause) === 416 ? new Uint8Array() : Promise.reject(cause)
          }
        )
      }),

    list: Effect.fnUntraced(function*(after) {
      let from: Partial<S3.ListObjectsV2CommandInput> = after === "" ? {} : { StartAfter: prefix + after }
      for (let pages = 0; pages < EMPTY_PAGES_MAX; pages++) {
        const input = { Bucket, Prefix: prefix, ...from }
        const { Contents = [], IsTruncated, NextContinuationToken } = yield* call(
          COLLECTING_PATIENCE_MS,
          (client, how) => client.send(new S3.ListObjectsV2Command(input), how)
        )
        // Some tools stand for a folder with an object of its very name.
        const names = Contents.map(({ Key = "" }) => Key.slice(prefix.length)).filter((name) => name !== "")
        if (names.length > 0 || !IsTruncated) return names
        from = { ContinuationToken: NextContinuationToken }
      }
      return yield* failed(`The object store listed ${EMPTY_PAGES_MAX} empty pages: have it expire deleted versions`)
    }),

    remove: Effect.fnUntraced(function*(names) {
      if (names.length === 0) return []
      const Delete = { Objects: names.map((name) => ({ Key: prefix + name })), Quiet: true }
      const { Errors = [] } = yield* call(
        COLLECTING_PATIENCE_MS,
        (client, how) => client.send(deletion({ Bucket, Delete }), how)
      )
      // AWS counts an object that is not there as deleted, and not every store does.
      return Errors.filter(({ Code }) => Code !== "NoSuchKey").map(({ Code, Key = "", Message }) => ({
        name: Key.slice(prefix.length),
        reason: `${Code}: ${Message}`
      }))
    })
  }
})
