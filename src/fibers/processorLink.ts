/**
 * The main thread's side of one Processor. It hands over new connections, passes requests on to the Handlers, and posts
 * their responses back. A Processor that dies takes its connections with it, and is replaced.
 */
import * as Deferred from "effect/Deferred"
import * as Effect from "effect/Effect"
import * as Exit from "effect/Exit"
import * as Queue from "effect/Queue"
import * as Scope from "effect/Scope"
import type { Launch } from "../network/launch.ts"
import { makeOutbox } from "../network/Outbox.ts"
import { OUT_OF_DESCRIPTORS, statsOf } from "../network/reports.ts"
import { Tally, type TallyRow } from "../network/state/Tally.ts"
import { roomForThread } from "../runtime/descriptors.ts"
import type { Warn } from "../runtime/rationedLog.ts"
import type { TlsMaterial } from "../schema/network/Limits.ts"
import { type Arrival, type FromProcessor, noResponses } from "../schema/network/Mail.ts"
import type { ProtocolModule } from "../schema/network/Protocol.ts"
import type { ProcessorReport, ProcessorStats } from "../schema/network/Stats.ts"
import { Handler } from "../services/Handler.ts"
import type { Admitted } from "../services/Processor.ts"
import { ANONYMOUS, type Client } from "../services/Router.ts"
import { Transport } from "../services/Transport.ts"

/** A place in the pool. It outlives the Processors that fill it. */
export interface Seat {
  readonly launch: Launch
  readonly tallyRow: TallyRow
  readonly newConnections: Queue.Dequeue<Admitted>
  /** Who wants to know its statistics. If it dies first, its successor answers. */
  readonly inquiries: Queue.Dequeue<Deferred.Deferred<ProcessorStats>>
  readonly consult: ProtocolModule["consult"]
  readonly warn: Warn
  readonly onReady: Effect.Effect<unknown>
  /** Completes when the broker begins to stop. */
  readonly stopping: Effect.Effect<void>
}

/** What the main thread keeps of a connection that a Processor owns. */
class RemoteClient {
  client: Client
  readonly #release: Effect.Effect<void>
  /** Undefined once it has hung up. */
  #hangUpListeners: Array<() => void> | undefined = []
  #runScope: Scope.Closeable | undefined

  constructor({ incoming, release }: Admitted) {
    this.#release = release
    this.client = {
      ...incoming.peer,
      principal: ANONYMOUS,
      onHangUp: (listener) =>
        this.#hangUpListeners === undefined ? listener() : void this.#hangUpListeners.push(listener)
    }
  }

  identify(principal: string): void {
    this.client = { ...this.client, principal }
  }

  /** The Scope of the run before is closed by now, or never held anything. */
  beginRun(): Scope.Closeable {
    return this.#runScope = Scope.makeUnsafe()
  }

  endRun(): Effect.Effect<void> {
    return this.#runScope === undefined ? Effect.void : Scope.close(this.#runScope, Exit.void)
  }

  hangUp(): void {
    const listeners = this.#hangUpListeners ?? []
    this.#hangUpListeners = undefined
    for (const listener of listeners) listener()
  }

  close(): Effect.Effect<void> {
    this.hangUp()
    return Effect.andThen(this.#release, this.endRun())
  }
}

/** Yields why the Processor died, or nothing if it has drained. */
const processorLink = Effect.fnUntraced(function*(seat: Seat) {
  const handler = yield* Handler
  const transport = yield* Transport
  const scope = yield* Effect.scope
  const { processorId, responseQueue } = yield* handler.register
  const clients = new Map<number, RemoteClient>()
  // Credits bound the requests in it, and the number of connections bounds the rest.
  const parcels = yield* Queue.unbounded<ReadonlyArray<FromProcessor>>()
  const adoptedCount = new Int32Array(new SharedArrayBuffer(Int32Array.BYTES_PER_ELEMENT))
  const adopted = yield* Queue.bounded<void>(1)
  const reports = yield* Queue.bounded<ProcessorReport>(1)
  const drained = yield* Deferred.make<undefined>()
  const sentTls = new Map<string, TlsMaterial | undefined>()
  let arrivals: Array<Arrival> = []
  let nextConnectionId = 0
  let isDraining = false

  // This runs after the Processor has ended. That closed the sockets which it had adopted, and no others.
  yield* Effect.addFinalizer(() => {
    new Tally(seat.tallyRow).clear()
    for (const { handle } of arrivals.slice(Atomics.load(adoptedCount, 0))) transport.discard(handle)
    return Effect.forEach(clients.values(), (client) => client.close(), { discard: true })
  })
  const launched = yield* seat.launch(
    (parcel) => {
      Queue.offerUnsafe(parcels, parcel)
      Queue.flushUnsafe(parcels)
    },
    adoptedCount,
    seat.tallyRow
  )
  const outbox = makeOutbox(launched.post, launched.asBytes, (connectionId) => clients.has(connectionId))

  const sendOff = (connection: Admitted): Effect.Effect<void> => {
    const handle = launched.handOver(connection.incoming)
    if (handle === undefined) {
      return Effect.andThen(connection.release, seat.warn(OUT_OF_DESCRIPTORS))
    }
    clients.set(nextConnectionId, new RemoteClient(connection))
    const { peer: { listener }, tls } = connection.incoming
    arrivals.push({
      connectionId: nextConnectionId++,
      handle,
      listener,
      tls: sentTls.get(listener) === tls ? undefined : tls
    })
    sentTls.set(listener, tls)
    return Effect.void
  }

  /** One batch is in the mailbox at a time, which makes the bound of newConnections real. */
  const handOverConnections = Effect.gen(function*() {
    while (true) {
      yield* Queue.peek(seat.newConnections)
      arrivals = []
      Atomics.store(adoptedCount, 0, 0)
      yield* Effect.uninterruptible(Effect.flatMap(Queue.clear(seat.newConnections), Effect.forEach(sendOff)))
      yield* Queue.offer(responseQueue, { _tag: "Adopt", arrivals })
      if (isDraining) yield* Queue.offer(responseQueue, { _tag: "Drain" })
      yield* Queue.take(adopted)
    }
  })

  const answerInquiries = Effect.gen(function*() {
    while (true) {
      const inquiry = yield* Queue.peek(seat.inquiries)
      const responseQueueDepth = Queue.sizeUnsafe(responseQueue)
      yield* Queue.offer(responseQueue, { _tag: "Report" })
      const report = yield* Queue.take(reports)
      yield* Deferred.succeed(inquiry, { ...report, newConnections: statsOf(seat.newConnections), responseQueueDepth })
      yield* Queue.take(seat.inquiries)
    }
  })

  const forget = Effect.fnUntraced(function*(connectionId: number, remote: RemoteClient, reason: string | undefined) {
    clients.delete(connectionId)
    // Parked work may take long to end, as while a log opens, and the mail of other connections must not wait for it.
    yield* Effect.forkIn(remote.close(), scope, { startImmediately: true, uninterruptible: true })
    const { remoteAddress, remotePort } = remote.client
    if (reason !== undefined) yield* seat.warn(`Closed the connection from ${remoteAddress}:${remotePort}: ${reason}`)
    if (isDraining && clients.size === 0) yield* Deferred.succeed(drained, undefined)
  }, Effect.uninterruptible)

  const receive = (mail: FromProcessor): Effect.Effect<unknown> => {
    if (mail._tag === "Ready") return seat.onReady
    if (mail._tag === "Adopted") return Queue.offer(adopted, undefined)
    if (mail._tag === "Reported") return Queue.offer(reports, mail.report)
    const remote = clients.get(mail.connectionId)
    if (remote === undefined) {
      // It closed while its run waited for credits. The run is dropped, and what it took goes back.
      if (mail._tag !== "Requests") return Effect.void
      if (mail.charge !== undefined) Queue.offerUnsafe(responseQueue, { _tag: "Released", charge: mail.charge })
      return Queue.offerAll(responseQueue, [{ _tag: "Taken", credits: mail.credits }, noResponses(mail.connectionId)])
    }
    switch (mail._tag) {
      case "Requests":
        return handler.submit({ processorId, mail, client: remote.client, scope: remote.beginRun() })
      case "Question": {
        const answer = seat.consult?.(mail.question as never)
        return Queue.offer(responseQueue, { _tag: "Answer", connectionId: mail.connectionId, answer })
      }
      case "Identified":
        return Effect.sync(() => remote.identify(mail.principal))
      case "Written":
        return remote.endRun()
      case "HungUp":
        return Effect.sync(() => remote.hangUp())
      case "Closed":
        return forget(mail.connectionId, remote, mail.reason)
    }
  }

  const readMail = Effect.gen(function*() {
    while (true) for (const mail of yield* Queue.take(parcels)) yield* receive(mail)
  })

  const postResponses = Effect.gen(function*() {
    while (true) outbox.post(yield* Queue.takeAll(responseQueue))
  })

  const drain = Effect.gen(function*() {
    yield* seat.stopping
    isDraining = true
    yield* Queue.offer(responseQueue, { _tag: "Drain" })
    return clients.size === 0 ? undefined : yield* Deferred.await(drained)
  })

  return yield* Effect.raceAllFirst([
    launched.death,
    drain,
    handOverConnections,
    readMail,
    postResponses,
    outbox.loop,
    answerInquiries
  ])
}, Effect.scoped)

/** Launches a Processor in the seat, and another whenever that one dies, until one has drained. */
export const keepFilled = Effect.fnUntraced(function*(seat: Seat) {
  while (true) {
    const started = yield* Deferred.make<void>()
    const onReady = Effect.andThen(Deferred.succeed(started, undefined), seat.onReady)
    const death = yield* processorLink({ ...seat, onReady })
    if (death === undefined) return
    // One that cannot even start would fail again at once.
    if (!(yield* Deferred.isDone(started))) return yield* Effect.die(new Error(`A Processor did not start: ${death}`))
    yield* Effect.logError(`A Processor died, with its connections, and is being replaced: ${death}`)
    yield* roomForThread
  }
})
