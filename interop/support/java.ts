/** Kafka 4.4's jars, from Maven: the broker, the clients, the tools, Connect and Streams. */
import { basename, delimiter, join } from "node:path"
import { cached } from "./cache.ts"
import { type Command, run, type RunOptions } from "./process.ts"

const pom = join(import.meta.dirname, "pom.xml")

export const kafkaClasspath = async () => {
  const folder = await cached(
    "kafka",
    [pom],
    (folder) =>
      run({ argv: ["mvn", "-q", "-B", "-f", pom] }, ["dependency:copy-dependencies", `-DoutputDirectory=${folder}`])
  )
  return join(folder, "*")
}

/** Compiles against Kafka's jars, and yields the folder of classes. */
export const compileJava = async (...sources: Array<string>) => {
  const classpath = await kafkaClasspath()
  return cached(
    basename(sources[0], ".java"),
    [pom, ...sources],
    (folder) => run({ argv: ["javac", "-proc:none", "-cp", classpath, "-d", folder, ...sources] })
  )
}

/** A JVM that is tuned to start quickly. It logs warnings, to standard error. */
export const java = async (mainClass: string, ...moreClasspath: Array<string>): Promise<Command> => ({
  argv: [
    "java",
    "-XX:TieredStopAtLevel=1",
    "-XX:+UseSerialGC",
    "-XX:-UsePerfData",
    "-Xmx768m",
    "-Dorg.slf4j.simpleLogger.defaultLogLevel=warn",
    "-cp",
    [await kafkaClasspath(), ...moreClasspath].join(delimiter),
    mainClass
  ]
})

/** Runs one of Kafka's tools, such as `org.apache.kafka.tools.TopicCommand`, which must succeed. Yields its output. */
export const kafkaTool = async (mainClass: string, args: ReadonlyArray<string>, options?: RunOptions) =>
  run(await java(mainClass), args, options)
