/** An ObjectStore on AWS's client, which finds credentials and a region in the usual places. */
import * as S3 from "@aws-sdk/client-s3"
import * as Effect from "effect/Effect"
import type * as Scope from "effect/Scope"
import { failed, within } from "../../fibers/cluster/within.ts"
import type { StorageTraffic } from "../../services/cluster/Cluster.ts"
import type { ObjectStore } from "../../services/cluster/ObjectStore.ts"
import type { StorageError } from "../../services/log/StorageError.ts"

/** For a request with all of the client's own retries. */
const REQUEST_TIMEOUT_MS = 10_000

export interface S3Options {
  /** `s3://bucket`, with a prefix or without. */
  readonly url: string
  /** For a store other than AWS's. */
  readonly endpoint?: string | undefined
  readonly region?: string | undefined
  readonly credentials?: { readonly accessKeyId: string; readonly secretAccessKey: string } | undefined
}

const LOCATION = /^s3:\/\/([\w.-]+)((?:\/[^/?#@]+)*)\/?$/

export const openBucket = Effect.fnUntraced(function*(
  { credentials, endpoint, region, url }: S3Options,
  folder: string,
  traffic: StorageTraffic
): Effect.fn.Return<ObjectStore, StorageError, Scope.Scope> {
  const location = LOCATION.exec(url)
  if (location === null) {
    return yield* failed("The object store's URL must look like s3://bucket/prefix, with no credentials in it")
  }
  if (endpoint !== undefined && !(/^https?:\/\/[^@]+$/.test(endpoint) && URL.canParse(endpoint))) {
    return yield* failed("The object store's endpoint must look like https://host:port, with no credentials in it")
  }
  const Bucket = location[1]
  const prefix = `${location[2]}/${folder}/`.slice(1)
  const connect = Effect.acquireRelease(
    Effect.sync(() => {
      const client = new S3.S3Client({
        ...(endpoint !== undefined && { endpoint, forcePathStyle: true }),
        ...(region !== undefined && { region }),
        ...(credentials !== undefined && { credentials }),
        // Batches carry checksums of their own, and not every store knows AWS's.
        requestChecksumCalculation: "WHEN_REQUIRED",
        responseChecksumValidation: "WHEN_REQUIRED"
      })
      // This step runs for each attempt, which is what a store charges for.
      client.middlewareStack.add((next) => (request) => {
        traffic.objectRequestsTotal++
        return next(request)
      }, { step: "deserialize" })
      return client
    }),
    (client) => Effect.sync(() => client.destroy())
  )
  // Uploads have sockets of their own, so that they never wait behind a consumer's downloads.
  const [client, uploader] = [yield* connect, yield* connect]

  const request = <A>(send: (options: { abortSignal: AbortSignal }) => Promise<A>): Effect.Effect<A, StorageError> =>
    Effect.tryPromise({
      try: (abortSignal) => send({ abortSignal }),
      catch: (cause) => failed(`Object store: ${cause instanceof Error ? cause.message || cause.name : String(cause)}`)
    }).pipe(within(REQUEST_TIMEOUT_MS, "The object store"))

  return {
    put: (name, Body) =>
      Effect.asVoid(
        request((options) => uploader.send(new S3.PutObjectCommand({ Bucket, Key: prefix + name, Body }), options))
      ),

    get: (name, position, length) =>
      request((options) => {
        const Range = `bytes=${position}-${position + length - 1}`
        return client.send(new S3.GetObjectCommand({ Bucket, Key: prefix + name, Range }), options).then(
          ({ Body }) => Body?.transformToByteArray(),
          (cause: unknown) => cause instanceof S3.NoSuchKey ? undefined : Promise.reject(cause)
        )
      }),

    list: (after) => {
      const listing = new S3.ListObjectsV2Command({
        Bucket,
        Prefix: prefix,
        ...(after && { StartAfter: prefix + after })
      })
      return Effect.map(
        request((options) => client.send(listing, options)),
        ({ Contents = [] }) => Contents.flatMap(({ Key }) => Key?.slice(prefix.length) ?? [])
      )
    },

    remove: Effect.fnUntraced(function*(names) {
      const Delete = { Objects: names.map((name) => ({ Key: prefix + name })), Quiet: true }
      const { Errors = [] } = yield* request((options) =>
        client.send(new S3.DeleteObjectsCommand({ Bucket, Delete }), options)
      )
      return Errors.map(({ Code, Key = "", Message }) => ({
        name: Key.slice(prefix.length),
        reason: `${Code}: ${Message}`
      }))
    })
  }
})
