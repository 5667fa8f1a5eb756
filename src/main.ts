#!/usr/bin/env node
/** The program's entry. It is small, so that the first Processor's thread can boot while this one loads the rest. */
import { locateKafkaProtocol } from "./layers/locateKafkaProtocol.ts"
import { startSpare } from "./layers/network/threads.ts"

startSpare(locateKafkaProtocol())
void import("./cli/runProgram.ts")
