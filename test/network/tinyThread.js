/**
 * What a test needs of each thread that runs a Processor: a look at its sockets, and on a worker, which TestClock does
 * not reach, a clock that only the test moves. It is JavaScript because workers import it as it stands.
 */
import { Socket } from "node:net"
import { setImmediate as turn } from "node:timers/promises"
import { BroadcastChannel, threadId } from "node:worker_threads"

/** Lets this thread poll its sockets, which it does between two turns. Yields how far each has read and written. */
export const pollSockets = async () => {
  await turn()
  await turn()
  return process._getActiveHandles()
    .filter((handle) => handle instanceof Socket && handle.localPort !== undefined)
    .map(({ _handle, bytesRead, readyState }) => [bytesRead, _handle?.writeQueueSize, readyState])
}

/** Takes over what Effect's Clock reads. Yields the way to move it, which fires timers in order, as TestClock does. */
const stopClock = () => {
  const timers = new Set()
  let nowMs = 0
  process.hrtime.bigint = () => BigInt(nowMs) * 1_000_000n
  globalThis.clearTimeout = (timer) => timers.delete(timer)
  globalThis.setTimeout = (fire, afterMs) => {
    const timer = { fire, atMs: nowMs + afterMs }
    timers.add(timer)
    return timer
  }
  const earliest = () => [...timers].sort((a, b) => a.atMs - b.atMs)[0]
  return async (ms) => {
    const endMs = nowMs + ms
    for (let timer; (timer = earliest())?.atMs <= endMs; await turn()) {
      timers.delete(timer)
      nowMs = timer.atMs
      timer.fire()
    }
    nowMs = endMs
  }
}

/** The worker's end. For each message of the test it lets `passMs` pass, polls, and answers. */
export const obeyTest = ({ channelName, keepsRealTime }) => {
  const pass = keepsRealTime ? undefined : stopClock()
  const channel = new BroadcastChannel(channelName)
  channel.onmessage = async ({ data: { passMs } }) => {
    // Workers also hear each other's answers.
    if (passMs === undefined) return
    await pass?.(passMs)
    channel.postMessage({ threadId, sockets: await pollSockets() })
  }
}

/** The test's end. Yields the sockets of each worker. */
export const askWorkers = (channel, workers, passMs) =>
  new Promise((resolve) => {
    const answers = {}
    if (workers === 0) return resolve(answers)
    channel.onmessage = ({ data }) => {
      answers[data.threadId] = data.sockets
      if (Object.keys(answers).length === workers) resolve(answers)
    }
    channel.postMessage({ passMs })
  })
