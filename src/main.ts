#!/usr/bin/env node
/**
 * The program's entry. The first Processor's thread boots while this one loads the rest, from bytecode that was compiled
 * with it. V8 passes over the bytecode of another version or other flags, and compiles the source.
 */
import { createRequire, Module } from "node:module"
import { Script } from "node:vm"
import type * as Program from "./cli/runProgram.ts"
import { locateKafkaProtocol } from "./layers/locateKafkaProtocol.ts"
import { startSpare } from "./layers/network/threads.ts"

const spare = startSpare(locateKafkaProtocol())

const require = createRequire(import.meta.url)
// An import would also load every part of this module that Node puts off.
const { readFileSync } = process.getBuiltinModule("node:fs")
const filename = require.resolve("#program")
// The parts that are loaded later require this one.
const module = require.cache[filename] = new Module(filename)
const cachedData = readFileSync(`${filename}.bytecode`)
const script = new Script(Module.wrap(readFileSync(filename, "utf8")), { filename, cachedData })
const load = script.runInThisContext() as (...commonJs: ReadonlyArray<unknown>) => void
load(module.exports, require, module, filename)
module.loaded = true

const { runProgram } = module.exports as typeof Program
runProgram(spare)
