/** kcat: the machine's own if it has one, or else Debian's package. */
import { join } from "node:path"
import { unpacked } from "./debian.ts"
import { attempt, type Command } from "./process.ts"

export const kcat = async (): Promise<Command> => {
  const installed = { argv: ["kcat"] }
  if ((await attempt(installed, ["-V"])).code === 0) return installed
  const { libraries, root } = await unpacked("kcat")
  return { argv: [join(root, "usr/bin/kcat")], env: { LD_LIBRARY_PATH: libraries.join(":") } }
}
