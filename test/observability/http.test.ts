import { expect, it } from "@effect/vitest"
import * as Context from "effect/Context"
import * as Effect from "effect/Effect"
import { HttpRouter, HttpServerResponse } from "effect/http"
import * as Layer from "effect/Layer"
import { TestClock } from "effect/testing"
import { once } from "node:events"
import { connect } from "node:net"
import { BrokerLive } from "../../src/layers/BrokerLive.ts"
import * as standard from "../../src/layers/standardLayers.ts"
import { BODY_BYTES_MAX, CONNECTIONS_MAX, serveHttp } from "../../src/observability/serveHttp.ts"
import { READY_WAIT_MS, StatusRoutes } from "../../src/observability/statusRoutes.ts"
import { Catalog } from "../../src/services/Catalog.ts"
import { HttpPort } from "../../src/services/HttpPort.ts"
import { Processor } from "../../src/services/Processor.ts"
import { Supervision } from "../../src/services/Supervision.ts"
import { startBroker, until } from "../support/broker.ts"
import { httpGet, observed, startObserved } from "./support.ts"

const portOf = (url) => Number(new URL(url).port)

it.effect("is off by default", () =>
  Effect.map(startBroker(), ({ services }) => expect(Context.get(services, HttpPort).url).toBeUndefined()))

it.effect(
  "serves the page on loopback, under a policy that lets it load nothing else",
  observed({}, async ({ get, url }) => {
    expect(url).toMatch(/^http:\/\/127\.0\.0\.1:\d+$/)
    const page = await get("/")
    expect(page.headers["content-security-policy"]).toMatch(/^default-src 'none'; script-src 'self';/)
    const files = Array.from(page.text.matchAll(/(?:src|href)="(.*?)"/g), (match) => match[1])
    const types = await Promise.all(
      files.map(async (file) => (await get(`/${file}`)).headers["content-type"].split(";")[0])
    )
    expect(types).toEqual(["image/svg+xml", "text/css", "text/javascript"])
    for (const path of ["/absent", "/%", "/console.js/x", "/package.json"]) {
      expect((await get(path)).status, path).toBe(404)
    }
    for (const method of ["POST", "PUT", "DELETE"]) expect((await get("/metrics", { method })).status).toBe(405)
    expect(await get("/health", { method: "HEAD" })).toMatchObject({ status: 200, text: "" })
  })
)

it.effect(
  "answers only to its own names, except for probes",
  observed({ "http.allowed.hosts": "Broker, b.test:80" }, async ({ get }) => {
    const statusFor = async (host, path) => (await get(path, { headers: { host } })).status
    for (const host of ["localhost", "LOCALHOST:1", "127.0.0.1:1", "[::1]:1", "broker:8080", "b.test"]) {
      expect(await statusFor(host, "/"), host).toBe(200)
    }
    for (
      const host of ["other.test", "localhost.other.test", "127.0.0.1.other.test", "broker.test", "x@localhost", ":1"]
    ) {
      for (const path of ["/", "/metrics", "/api/topics?name=", "/health/../metrics"]) {
        expect(await statusFor(host, path), host + path).toBe(403)
      }
      expect([await statusFor(host, "/health"), await statusFor(host, "/ready?why=1")]).toEqual([200, 200])
    }
  })
)

it.effect("is neither healthy nor ready once a loop has died", () =>
  Effect.gen(function*() {
    const { get, services } = yield* startObserved()
    const statuses = Effect.promise(async () => [(await get("/health")).status, (await get("/ready")).status])
    expect(yield* statuses).toEqual([200, 200])
    yield* Context.get(services, Supervision).supervise("doomed", Effect.die("on purpose"))
    expect(yield* statuses).toEqual([503, 503])
  }))

it.effect("is healthy but not ready while a Processor does not answer", () =>
  Effect.gen(function*() {
    let isAsked = false
    const stats = Effect.andThen(Effect.sync(() => isAsked = true), Effect.never)
    const processor = Layer.effect(Processor, Processor.useSync((real) => ({ ...real, stats })))
      .pipe(Layer.provide(standard.processor))
    const given = { "listeners": "PLAINTEXT://127.0.0.1:0", "log.storage": "memory", "num.network.threads": "0" }
    const services = yield* Layer.build(BrokerLive({ ...given, "http.port": "0" }, undefined, { processor }))
    const { url } = Context.get(services, HttpPort)

    const readiness = httpGet(`${url}/ready`)
    yield* until(() => isAsked)
    yield* TestClock.adjust(READY_WAIT_MS)
    expect(yield* Effect.promise(() => readiness)).toMatchObject({ status: 503, text: "A Processor does not answer\n" })
    expect((yield* Effect.promise(() => httpGet(`${url}/health`))).status).toBe(200)
  }))

it.effect("closes connections past its limit, and all of them when the broker stops, with no timer", () =>
  Effect.gen(function*() {
    const closings = []
    const url = yield* Effect.scoped(Effect.gen(function*() {
      const { get, url } = yield* startObserved()
      yield* Effect.promise(async () => {
        for (let count = 0; count < CONNECTIONS_MAX; count++) {
          const socket = connect(portOf(url), "127.0.0.1").on("error", () => {}).resume()
          closings.push(new Promise((resolve) => socket.on("close", resolve)))
          await once(socket, "connect")
          socket.write("GET /health HTTP/1.1\r\n")
        }
        await expect(get("/health")).rejects.toMatchObject({ code: expect.stringMatching(/ECONNRESET|EPIPE/) })
      })
      return url
    }))
    yield* Effect.promise(() => Promise.all(closings))
    yield* startObserved({ "http.port": portOf(url) })
  }))

it.effect(
  "works on one request for each connection",
  observed({}, async ({ url }) => {
    const socket = connect(portOf(url), "127.0.0.1")
    socket.write("GET /metrics HTTP/1.1\r\nHost: localhost\r\n\r\n".repeat(2))
    let text = ""
    socket.on("data", (chunk) => text += chunk)
    await expect.poll(() => text.match(/^HTTP\/1.1 \d+/gm)).toEqual(["HTTP/1.1 200", "HTTP/1.1 503"])
    expect(text).toContain("Connection: close")
    socket.destroy()
  })
)

it.effect("gives two brokers a port each, and says so when a port is taken", () =>
  Effect.gen(function*() {
    const brokers = [yield* startObserved(), yield* startObserved()]
    for (const { api, bootstrap } of brokers) {
      expect((yield* Effect.promise(() => api("broker"))).listeners).toEqual([bootstrap])
    }
    const port = portOf(brokers[0].url)
    expect((yield* Effect.flip(startObserved({ "http.port": port }))).message)
      .toBe(`Cannot serve HTTP on 127.0.0.1:${port}: the port is in use. Choose another http.port.`)
  }))

it.effect("holds the routes that a subject adds to its checks, its limits and its headers", () =>
  Effect.gen(function*() {
    const notes: Array<string> = []
    const NoteRoutes = HttpRouter.addAll([
      HttpRouter.route("GET", "/id", Catalog.useSync(({ clusterId }) => HttpServerResponse.text(clusterId))),
      HttpRouter.route("GET", "/broken", Effect.die("on purpose")),
      HttpRouter.route(
        "POST",
        "/notes",
        ({ text }) => Effect.map(text, (note) => HttpServerResponse.text(`${notes.push(note)}`))
      )
    ])
    const { services } = yield* startBroker()
    const options = { prefix: "notes", host: "127.0.0.1", port: 0, allowedHosts: [], probePaths: [] }
    const url = yield* HttpRouter.toHttpEffect(Layer.merge(StatusRoutes, NoteRoutes)).pipe(
      Effect.flatMap((route) => serveHttp(route, options)),
      Effect.provideContext(services)
    )
    yield* Effect.promise(async () => {
      expect((await httpGet(`${url}/id`)).text).toBe(Context.get(services, Catalog).clusterId)
      for (const [path, status] of Object.entries({ id: 200, health: 200, broken: 500, absent: 404 })) {
        expect(await httpGet(`${url}/${path}`)).toMatchObject({ status, headers: { "cache-control": "no-store" } })
      }
      expect(await httpGet(`${url}/id`, { headers: { host: "other.test" } }))
        .toMatchObject({ status: 403, text: expect.stringContaining("notes.allowed.hosts") })

      const post = (body, headers = {}) =>
        fetch(`${url}/notes`, { method: "POST", body, headers }).then(({ status }) => status, () => "cut")
      expect([await post("a program"), await post("its own page", { origin: url })]).toEqual([200, 200])
      for (const origin of ["http://other.test", "http://127.0.0.1:1", "null"]) {
        expect(await post("another page", { origin }), origin).toBe(405)
      }
      expect(await post("x".repeat(BODY_BYTES_MAX + 1))).toBeOneOf([413, "cut"])
      expect(notes).toEqual(["a program", "its own page"])
    })
  }))
