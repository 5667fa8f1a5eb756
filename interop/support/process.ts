/** Child processes. Any that a test file leaves running are killed when it ends. */
import { spawn } from "node:child_process"
import { createInterface } from "node:readline"
import { setTimeout as sleep } from "node:timers/promises"

/** A program and its first arguments. */
export interface Command {
  readonly argv: ReadonlyArray<string>
  readonly env?: Record<string, string>
}

export interface RunOptions {
  /** Written to standard input, which is then closed. Without it, `start` leaves standard input open. */
  readonly input?: string
  readonly cwd?: string
  readonly env?: Record<string, string>
}

export interface Outcome {
  /** Null if a signal ended it. */
  readonly code: number | null
  readonly stdout: string
  readonly stderr: string
}

export type Child = ReturnType<typeof start>

const running = new Set<{ stop(signal: NodeJS.Signals): Promise<Outcome> }>()

export const start = (command: Command, args: ReadonlyArray<string> = [], options: RunOptions = {}) => {
  const [program, ...rest] = [...command.argv, ...args]
  const spawned = spawn(program, rest, { cwd: options.cwd, env: { ...process.env, ...command.env, ...options.env } })
  let stdout = ""
  let stderr = ""
  let hasExited = false
  spawned.stdout.setEncoding("utf8").on("data", (text) => stdout += text)
  spawned.stderr.setEncoding("utf8").on("data", (text) => stderr += text)
  spawned.on("error", (error) => stderr += error.message)
  // A child that exits without reading is reported by its exit code.
  spawned.stdin.on("error", () => {})
  if (options.input !== undefined) spawned.stdin.end(options.input)
  const exited = new Promise<Outcome>((resolve) =>
    spawned.once("close", (code) => {
      hasExited = true
      running.delete(child)
      resolve({ code, stdout, stderr })
    })
  )
  const child = {
    pid: spawned.pid!,
    stdin: spawned.stdin,
    exited,
    stdout: () => stdout,
    stderr: () => stderr,
    hasExited: () => hasExited,
    onLine: (stream: "stdout" | "stderr", listener: (line: string) => void) =>
      void createInterface(spawned[stream]).on("line", listener),
    stop: (signal: NodeJS.Signals = "SIGTERM") => {
      spawned.kill(signal)
      return exited
    }
  }
  running.add(child)
  return child
}

/** Runs a command to its end, however that turns out. */
export const attempt = (command: Command, args: ReadonlyArray<string> = [], options: RunOptions = {}) =>
  start(command, args, { input: "", ...options }).exited

/** Yields the standard output of a command that must succeed. */
export const run = async (command: Command, args: ReadonlyArray<string> = [], options: RunOptions = {}) => {
  const { code, stderr, stdout } = await attempt(command, args, options)
  if (code === 0) return stdout
  const name = [...command.argv, ...args].join(" ")
  throw new Error(`${name} ended with ${code}\n${stdout.slice(-2000)}\n${stderr.slice(-4000)}`)
}

export const killChildren = () => Promise.all([...running].map((child) => child.stop("SIGKILL")))

/** Waits until `probe` yields something truthy. `what` may be a function, to describe the state at the deadline. */
export const eventually = async <A>(what: string | (() => string), probe: () => A | Promise<A>, timeoutMs = 90_000) => {
  const deadline = Date.now() + timeoutMs
  while (true) {
    const result = await probe()
    if (result) return result
    if (Date.now() > deadline) throw new Error(`Gave up waiting for ${typeof what === "string" ? what : what()}`)
    await sleep(50)
  }
}
