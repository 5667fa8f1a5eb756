/**
 * Zstandard, by the reference library compiled to WebAssembly, since Node 20 has none of its own.
 * The package's own wrapper starts asynchronously and lets a frame say how much to allocate, so the module is
 * instantiated here. Its symbols are minified, which is why package.json pins the version.
 */
import type * as Fs from "node:fs"
import type * as Os from "node:os"
import { pathToFileURL } from "node:url"
import { copyBytes } from "../../copyBytes.ts"
import { Malformed } from "../../wire/Reader.ts"
import { asBuffer, type Codec, ExpandsTooFar, load } from "./Codec.ts"
import { checkFrames } from "./zstdFrames.ts"

/** Node's types leave WebAssembly out. */
declare const WebAssembly: {
  readonly Module: new(bytes: Uint8Array) => object
  readonly Instance: new(module: object, imports: object) => { readonly exports: Symbols }
}

interface Symbols {
  readonly f: { readonly buffer: ArrayBuffer; grow(pages: number): void }
  readonly g: () => void
  readonly i: (bytes: number) => number
  readonly m: (to: number, toBytes: number, from: number, fromBytes: number, level: number) => number
  readonly n: () => number
  readonly q: (context: number, to: number, toBytes: number, from: number, fromBytes: number) => number
  readonly s: (bytes: number) => number
  readonly t: (pointer: number) => void
}

const PAGE_BYTES = 64 * 1024
const LEVEL = 3
const OUTPUT_TOO_SMALL = -70
/** WebAssembly memory never shrinks, so larger work gets an instance of its own, which is then collected. */
const SHARED_BYTES_MAX = 4 * 1024 * 1024

const instantiate = (module: object) => {
  const abort = (): never => {
    throw new Error("The zstd library aborted")
  }
  const growTo = (bytes: number): boolean => {
    memory.grow(Math.ceil((bytes - memory.buffer.byteLength) / PAGE_BYTES))
    return true
  }
  const { exports } = new WebAssembly.Instance(module, { a: { a: abort, b: abort, c: abort, d: abort, e: growTo } })
  const { f: memory, g: initialize, i: compressBound, m: compress, n: createContext, q: expand } = exports
  const { s: malloc, t: free } = exports
  initialize()
  const context = createContext()

  let block = 0

  /**
   * Runs `work` from a copy of `input` to room for `outputBytes`. Yields the library's error code, or a view of the
   * output that is good until the next run.
   */
  const run = (input: Uint8Array, outputBytes: number, work: (to: number, from: number) => number) => {
    free(block)
    block = malloc(input.length + outputBytes)
    if (block === 0) throw new Error("The zstd library is out of memory")
    const to = block + input.length
    copyBytes(Buffer.from(memory.buffer), block, input)
    const result = work(to, block)
    return result < 0 ? result : Buffer.from(memory.buffer, to, result)
  }

  return {
    compress: (bytes: Uint8Array) => {
      const room = compressBound(bytes.length)
      return run(bytes, room, (to, from) => compress(to, room, from, bytes.length, LEVEL))
    },
    expand: (bytes: Uint8Array, room: number) =>
      run(bytes, room, (to, from) => expand(context, to, room, from, bytes.length))
  }
}

export const zstd = (): Codec => {
  const { closeSync, openSync, readFileSync } = load("node:fs") as typeof Fs
  // With no descriptor free, this must fail first: Node would remember for good that the package has no package.json.
  closeSync(openSync((load("node:os") as typeof Os).devNull, "r"))
  const file = new URL("zstd.wasm", pathToFileURL(load.resolve("@bokuweb/zstd-wasm")))
  const module = new WebAssembly.Module(readFileSync(file))
  const shared = instantiate(module)
  const instanceFor = (bytes: Uint8Array) => bytes.length <= SHARED_BYTES_MAX ? shared : instantiate(module)
  const glance: Codec["expand"] = (bytes, bytesMax) => {
    // Java's producer does not state the size, so the usual room is tried first. Unwritten room costs no memory.
    let output = instanceFor(bytes).expand(bytes, Math.min(bytesMax, SHARED_BYTES_MAX))
    if (output === OUTPUT_TOO_SMALL && bytesMax > SHARED_BYTES_MAX) {
      output = instantiate(module).expand(bytes, bytesMax)
    }
    if (output === OUTPUT_TOO_SMALL) throw new ExpandsTooFar(bytesMax)
    if (typeof output === "number") throw new Malformed(`zstd error ${-output}`)
    return output
  }
  return {
    compress: (bytes) => {
      const output = instanceFor(bytes).compress(bytes)
      if (typeof output === "number") throw new Error(`zstd could not compress: error ${-output}`)
      return Buffer.from(output)
    },
    expand: (bytes, bytesMax) => Buffer.from(glance(bytes, bytesMax)),
    admit: (bytes, bytesMax) => {
      const output = glance(bytes, bytesMax)
      checkFrames(asBuffer(bytes), output.length)
      return output
    }
  }
}
