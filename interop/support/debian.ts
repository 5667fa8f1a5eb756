/** Debian's packages, unpacked into the cache rather than installed, with whatever they need that the machine lacks. */
import { mkdirSync, readdirSync } from "node:fs"
import { join } from "node:path"
import { cached } from "./cache.ts"
import { run } from "./process.ts"
import { scratchFolder } from "./scratch.ts"

const unpack = async (name: string, folder: string) => {
  const state = scratchFolder()
  mkdirSync(join(state, "lists/partial"), { recursive: true })
  const apt = { argv: ["apt-get", "-q", "-o", `Dir::State::Lists=${state}/lists`, "-o", `Dir::Cache=${state}`] }
  await run(apt, ["update"])
  const plan = await run(apt, ["install", "--simulate", "--no-install-recommends", name])
  const missing = [...plan.matchAll(/^Inst (\S+)/gm)].map((match) => match[1])
  await run(apt, ["download", ...missing], { cwd: state })
  for (const file of readdirSync(state).filter((each) => each.endsWith(".deb"))) {
    await run({ argv: ["dpkg-deb", "--extract", join(state, file), folder] })
  }
}

/** Yields the folder that stands for `/`, and the folders of its libraries. */
export const unpacked = async (name: string) => {
  const root = await cached(name, [import.meta.filename], (folder) => unpack(name, folder))
  const architecture = (await run({ argv: ["uname", "-m"] })).trim()
  return { root, libraries: ["usr/lib", "lib"].map((path) => join(root, path, `${architecture}-linux-gnu`)) }
}
