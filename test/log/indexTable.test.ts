import { expect, it } from "vitest"
import { IndexTable } from "../../src/log/state/IndexTable.ts"
import { range, seeded } from "./support.ts"

const newTable = (keyBytes) => {
  const file = { bytes: Buffer.alloc(2 ** 20), reads: 0 }
  const table = new IndexTable(keyBytes, {
    read: (position, length) => {
      file.reads++
      return file.bytes.subarray(position, position + length)
    },
    write: (position, bytes) => file.bytes.set(bytes, position)
  })
  return { file, table }
}

it.for([4, 8])("with keys of %i bytes, searches agree with a plain list while the table grows", (keyBytes) => {
  const random = seeded(keyBytes)
  const { table } = newTable(keyBytes)
  const keys = []
  for (const position of range(3000)) {
    keys.push((keys.at(-1) ?? 5) + 1 + Math.floor(random() * 3))
    table.push(keys.at(-1), position)
    if (random() < 0.01) table.flush()
    const wanted = Math.floor(random() * (keys.at(-1) + 2))
    const floor = table.floor(wanted)
    expect(floor).toBe(keys.findLastIndex((key) => key <= wanted))
    if (floor >= 0) expect(table.at(floor)).toEqual({ key: keys[floor], value: floor })
  }
})

it("a search reads one page of a long file, once the way there is known", () => {
  const { file, table } = newTable(4)
  for (const position of range(100_000)) table.push(position * 2, position)
  table.flush()
  const findAll = () => range(200).map((each) => table.at(table.floor(each * 1000 + 1)).value)
  findAll()
  file.reads = 0
  expect(findAll()).toEqual(range(200).map((each) => each * 500))
  expect(file.reads).toBe(200)
})
