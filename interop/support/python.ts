/** Python, with packages from PyPI in a folder of their own. */
import { join } from "node:path"
import { cached, interopFolder } from "./cache.ts"
import { type Command, run } from "./process.ts"

const clientRequirements = join(interopFolder, "clients/python/requirements.txt")

/** The interpreter, able to import what `requirements` lists: by default, confluent-kafka and kafka-python. */
export const python = async (requirements = clientRequirements): Promise<Command> => {
  const packages = await cached(
    "python",
    [requirements],
    (folder) => run({ argv: ["python3", "-m", "pip", "install", "--quiet", "--target", folder, "-r", requirements] })
  )
  return { argv: ["python3", "-u", "-B"], env: { PYTHONPATH: packages } }
}
