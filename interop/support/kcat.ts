/** kcat: the machine's own if it has one, or else Debian's package, unpacked into the cache rather than installed. */
import { mkdirSync, readdirSync } from "node:fs"
import { join } from "node:path"
import { cached } from "./cache.ts"
import { attempt, type Command, run } from "./process.ts"
import { scratchFolder } from "./scratch.ts"

const unpack = async (folder: string) => {
  const state = scratchFolder()
  mkdirSync(join(state, "lists/partial"), { recursive: true })
  const apt = { argv: ["apt-get", "-q", "-o", `Dir::State::Lists=${state}/lists`, "-o", `Dir::Cache=${state}`] }
  await run(apt, ["update"])
  const plan = await run(apt, ["install", "--simulate", "--no-install-recommends", "kcat"])
  const missing = [...plan.matchAll(/^Inst (\S+)/gm)].map((match) => match[1])
  await run(apt, ["download", ...missing], { cwd: state })
  for (const file of readdirSync(state).filter((name) => name.endsWith(".deb"))) {
    await run({ argv: ["dpkg-deb", "--extract", join(state, file), folder] })
  }
}

export const kcat = async (): Promise<Command> => {
  const installed = { argv: ["kcat"] }
  if ((await attempt(installed, ["-V"])).code === 0) return installed
  const folder = await cached("kcat", [import.meta.filename], unpack)
  const architecture = (await run({ argv: ["uname", "-m"] })).trim()
  const libraries = ["usr/lib", "lib"].map((path) => join(folder, path, `${architecture}-linux-gnu`))
  return { argv: [join(folder, "usr/bin/kcat")], env: { LD_LIBRARY_PATH: libraries.join(":") } }
}
