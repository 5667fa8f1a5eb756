import { createRequire } from "node:module"
import { pathToFileURL } from "node:url"

/** The built module that workers import. */
export const locateKafkaProtocol = (): URL => pathToFileURL(createRequire(import.meta.url).resolve("#kafkaProtocol"))
