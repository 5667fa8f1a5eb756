/** Starts the threads of Processors. Each loads its protocol and then waits to be set up. This runs before Effect loads. */
import { createRequire } from "node:module"
import { pathToFileURL } from "node:url"
import { Worker } from "node:worker_threads"

export interface Spare {
  readonly protocolUrl: string
  readonly worker: Worker
}

let spare: Spare | undefined

const start = (protocolUrl: string): Worker =>
  // The host's flags, such as a loader or --input-type, are not meant for this file.
  new Worker(createRequire(import.meta.url).resolve("#processorWorker"), { workerData: protocolUrl, execArgv: [] })

/** Starts a thread ahead of need. Until it is taken, it does not keep the process alive. */
export const startSpare = ({ href }: URL): Spare => {
  const worker = start(href)
  worker.unref()
  return { protocolUrl: href, worker }
}

export const keepSpare = (started: Spare): void => {
  spare = started
}

export const dropSpare = (): void => {
  void spare?.worker.terminate()
  spare = undefined
}

/** The caller must terminate it. */
export const takeThread = ({ href }: URL): Worker => {
  if (spare?.protocolUrl !== href) return start(href)
  const { worker } = spare
  spare = undefined
  worker.ref()
  return worker
}

/** The built module that workers import. */
export const locateKafkaProtocol = (): URL => pathToFileURL(createRequire(import.meta.url).resolve("#kafkaProtocol"))
