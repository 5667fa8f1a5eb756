/** Changes to the broker's source, made as it is bundled. No file is touched. */
import { readFileSync } from "node:fs"
import { join } from "node:path"

const pathOf = ({ file }) => join(import.meta.dirname, "../../../src", file)

/** Yields the edited sources by path. It throws if a source has changed so that an edit no longer applies. */
export const applyEdits = (edits) => {
  const sources = new Map()
  for (const edit of edits) {
    const parts = (sources.get(pathOf(edit)) ?? readFileSync(pathOf(edit), "utf8")).split(edit.from)
    if (parts.length !== 2) {
      throw new Error(`Correct ${edit.name} in test/simulation/variants: src/${edit.file} must hold once: ${edit.from}`)
    }
    sources.set(pathOf(edit), parts.join(edit.to))
  }
  return sources
}

export const editingPlugin = (edits) => {
  const sources = applyEdits(edits)
  return { name: "edits", load: (id) => sources.get(id) }
}
