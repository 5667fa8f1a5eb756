/**
 * The stream under a connection of `@effect/sql-pg`, which takes it for a plain socket. It does what that client cannot:
 * it binds a login to its TLS channel, refuses the ways of logging in that a URL rules out, and can be cut at any moment.
 */
import * as PgAuth from "@effect/sql-pg/PgAuth"
import * as PgProtocol from "@effect/sql-pg/PgProtocol"
import * as Redacted from "effect/Redacted"
import * as Result from "effect/Result"
import { createHash, createHmac, randomBytes } from "node:crypto"
import * as Net from "node:net"
import { Duplex } from "node:stream"
import * as Tls from "node:tls"
import type { DatabaseUrl } from "./databaseUrl.ts"

export interface Route {
  readonly socket: Net.NetConnectOpts
  /** Without it, clear text. */
  readonly tls: Tls.ConnectionOptions | undefined
  readonly isTlsOptional: boolean
  readonly password: Redacted.Redacted | undefined
}

const LOGIN_MESSAGE_BYTES_MAX = 64 * 1024
const BOUND_SCRAM = "SCRAM-SHA-256-PLUS"
const BINDING_HEADER = "p=tls-server-end-point,,"
const ALPN = "postgresql"

/** The codes in an Authentication message, and the names that `require_auth` has for those that begin a login. */
const [OK, SASL, SASL_CONTINUE, SASL_FINAL] = [0, 10, 11, 12]
const LOGINS: Readonly<Record<number, string>> = { 3: "password", 5: "md5", 7: "gss", 9: "sspi", 10: "scram-sha-256" }

const typeOf = (message: Buffer): string => String.fromCharCode(message[0])
const codeOf = (message: Buffer): number | undefined => typeOf(message) === "R" ? message.readInt32BE(5) : undefined

/** The object identifiers, in DER, of RSA, ECDSA and RSA-PSS with each hash. All others are bound with SHA-256. */
const SIGNATURE_HASHES = {
  sha224: /2a864886f70d01010e|2a8648ce3d040301|608648016503040204/,
  sha384: /2a864886f70d01010c|2a8648ce3d040303|608648016503040202/,
  sha512: /2a864886f70d01010d|2a8648ce3d040304|608648016503040203/
}

/** RFC 5929 hashes a certificate as its own signature does. Node does not say how that is, before version 24. */
const endPointOf = (certificate: Buffer): Buffer => {
  const contentAt = (at: number): readonly [start: number, end: number] => {
    const lengthBytes = certificate[at + 1] < 0x80 ? 0 : certificate[at + 1] - 0x80
    const start = at + 2 + lengthBytes
    return [start, start + (lengthBytes === 0 ? certificate[at + 1] : certificate.readUIntBE(at + 2, lengthBytes))]
  }
  const [, signedEnd] = contentAt(contentAt(0)[0])
  const algorithm = certificate.toString("hex", ...contentAt(signedEnd))
  const [hash] = Object.entries(SIGNATURE_HASHES).find(([, pattern]) => pattern.test(algorithm)) ?? ["sha256"]
  return createHash(hash).update(certificate).digest()
}

const hmac = (key: Uint8Array, text: string): Buffer => createHmac("sha256", key).update(text).digest()

export class PostgresWire extends Duplex {
  /** The server has agreed to TLS, whatever came of it. */
  hasBegunTls = false
  #socket: Net.Socket
  /** The client's first write waits here for the socket. */
  #sendFirst: (() => void) | undefined
  #isOpen = false
  #unread: Buffer = Buffer.alloc(0)
  #onUnread = (): void => {}

  constructor(url: DatabaseUrl, route: Route) {
    super({ allowHalfOpen: false })
    this.#socket = this.#watch(Net.connect(route.socket))
    this.#open(url, route).catch((cause: Error) => this.destroy(cause))
  }

  override _read(): void {
    this.#socket.resume()
  }

  override _write(bytes: Buffer, _: BufferEncoding, done: (error?: Error | null) => void): void {
    if (this.#isOpen) this.#socket.write(bytes, done)
    else this.#sendFirst = () => this.#socket.write(bytes, done)
  }

  override _final(done: () => void): void {
    this.#socket.end(done)
  }

  override _destroy(error: Error | null, done: (error: Error | null) => void): void {
    this.#socket.destroy()
    done(error)
  }

  readonly #keep = (bytes: Buffer): void => {
    this.#unread = Buffer.concat([this.#unread, bytes])
    this.#onUnread()
  }

  #watch<Socket extends Net.Socket>(socket: Socket): Socket {
    return socket.on("data", this.#keep).on("error", (cause) => this.destroy(cause)).on("close", () => this.destroy())
  }

  /** It never settles if the wire is cut first. */
  async #take(length: number): Promise<Buffer> {
    while (this.#unread.length < length) await new Promise<void>((resolve) => this.#onUnread = resolve)
    const bytes = this.#unread.subarray(0, length)
    this.#unread = this.#unread.subarray(length)
    return bytes
  }

  async #takeMessage(): Promise<Buffer> {
    const header = await this.#take(5)
    const length = header.readUInt32BE(1)
    if (length < 4 || length > LOGIN_MESSAGE_BYTES_MAX) throw new Error("The server does not speak its protocol")
    return Buffer.concat([header, await this.#take(length - 4)])
  }

  async #open(url: DatabaseUrl, { isTlsOptional, password, tls }: Route): Promise<void> {
    await new Promise((resolve) => this.#socket.once("connect", resolve))
    if (tls !== undefined && (url.isTlsDirect || await this.#agreesToTls())) await this.#startTls(tls, url.isTlsDirect)
    else if (tls !== undefined && !isTlsOptional) throw new Error("The server does not support TLS")
    this.#isOpen = true
    this.#sendFirst?.()
    if (url.channelBinding === "require" || url.logins !== undefined) await this.#guardLogin(url, password)
    this.#socket.off("data", this.#keep).on("data", (bytes) => this.push(bytes) || this.#socket.pause())
    if (this.#unread.length > 0) this.push(this.#unread)
  }

  async #agreesToTls(): Promise<boolean> {
    this.#socket.write(PgProtocol.encodeSslRequest())
    const answer = typeOf(await this.#take(1))
    // Anyone on the way could have written what else came with it, so that is neither used nor shown.
    if (this.#unread.length > 0 || !"SN".includes(answer)) throw new Error("The server gave no clear answer about TLS")
    return answer === "S"
  }

  async #startTls(options: Tls.ConnectionOptions, isDirect: boolean): Promise<void> {
    this.hasBegunTls = true
    const socket = this.#socket.off("data", this.#keep)
    const secure = this.#watch(Tls.connect({ ...options, socket, ...(isDirect && { ALPNProtocols: [ALPN] }) }))
    this.#socket = secure
    await new Promise((resolve) => secure.once("secureConnect", resolve))
    if (isDirect && secure.alpnProtocol !== ALPN) throw new Error("The server does not take sslnegotiation=direct")
  }

  /** Hands the client each request to log in only if it may be answered, so that no password goes where it should not. */
  async #guardLogin({ channelBinding, logins }: DatabaseUrl, password: Redacted.Redacted | undefined): Promise<void> {
    let [login, isBound] = ["none", false]
    while (true) {
      const message = await this.#takeMessage()
      const code = codeOf(message)
      if (code === undefined) {
        if (!"ENv".includes(typeOf(message))) throw new Error("The server went on before the login was done")
        this.push(message)
        continue
      }
      if (code !== OK && code !== SASL_CONTINUE && code !== SASL_FINAL) login = LOGINS[code] ?? "unknown"
      if (logins?.includes(login) === false) throw new Error(`require_auth rules out the server's login, ${login}`)
      if (channelBinding === "require" && !(isBound && code === OK)) {
        const socket = this.#socket
        if (!(code === SASL && socket instanceof Tls.TLSSocket && message.includes(BOUND_SCRAM))) {
          throw new Error("channel_binding is required, and the server does not offer SCRAM over TLS")
        }
        isBound = await this.#logInBound(socket, password)
        continue
      }
      this.push(message)
      if (code === OK) return
    }
  }

  /** SCRAM, with the server's certificate in what both sides sign. False if the server refused, as the client is told. */
  async #logInBound(socket: Tls.TLSSocket, password: Redacted.Redacted | undefined): Promise<boolean> {
    if (password === undefined) throw new Error("The server requested password authentication")
    const ask = async (request: Uint8Array, code: number): Promise<Buffer | undefined> => {
      socket.write(request)
      const answer = await this.#takeMessage()
      if (codeOf(answer) === code) return answer.subarray(9)
      if (typeOf(answer) !== "E") throw new Error("The server broke off the login")
      this.push(answer)
      return undefined
    }

    const nonce = randomBytes(18).toString("base64")
    const { state } = Result.getOrThrow(PgAuth.scramInit({ password: Redacted.value(password), nonce }))
    const initialResponse = Buffer.from(BINDING_HEADER + state.clientFirstMessageBare)
    const first = PgProtocol.encodeSASLInitialResponse({ mechanism: BOUND_SCRAM, initialResponse })
    const challenge = await ask(first, SASL_CONTINUE)
    if (challenge === undefined) return false

    // The client checks the challenge and derives the key. Its own proof is for no channel.
    const salted = Result.getOrThrow(PgAuth.scramContinue(state, challenge)).saltedPassword.bytes
    const channel = Buffer.concat([Buffer.from(BINDING_HEADER), endPointOf(socket.getPeerCertificate().raw)])
    const bothNonces = challenge.toString().split(",").find((part) => part.startsWith("r="))
    const unproved = `c=${channel.toString("base64")},${bothNonces}`
    const signed = `${state.clientFirstMessageBare},${challenge.toString()},${unproved}`
    const clientKey = hmac(salted, "Client Key")
    const signature = hmac(createHash("sha256").update(clientKey).digest(), signed)
    const proof = Buffer.from(clientKey.map((byte, index) => byte ^ signature[index])).toString("base64")
    const verdict = await ask(
      PgProtocol.encodeSASLResponse({ data: Buffer.from(`${unproved},p=${proof}`) }),
      SASL_FINAL
    )
    if (verdict === undefined) return false

    const serverSignature = hmac(hmac(salted, "Server Key"), signed)
    Result.getOrThrow(PgAuth.scramFinish({ _tag: "ScramFinal", serverSignature }, verdict))
    return true
  }
}
