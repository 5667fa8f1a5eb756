import { assert, it } from "@effect/vitest"
import { CatalogCopy } from "../../src/cluster/state/CatalogCopy.ts"

const put = (name, id = name, partitionCount = 2) => ({
  _tag: "PutTopic",
  topic: { name, id, partitionCount, overrides: {} }
})
const setting = (resource, overrides = { a: "1" }) => ({ _tag: "PutOverrides", resource, overrides })

const advance = (copy, rows, forgottenVersion = 0) => {
  const catalog = rows.map(([version, change]) => ({ version, change }))
  const changes = copy.advance({ catalog, catalogVersion: rows.at(-1)[0], forgottenVersion })
  for (const change of changes) copy.state.apply(change)
  return changes
}

it("a copy that has missed forgotten removals finds them, and is told only what is new", () => {
  const copy = new CatalogCopy()
  advance(copy, [[1, put("kept")], [1, put("reused", "old")], [2, setting("gone")]])
  const whole = [[1, put("kept")], [7, put("reused", "new")], [9, { _tag: "DeleteTopic", id: "never seen" }]]
  assert.deepEqual(advance(copy, whole, 8), [{ _tag: "DeleteTopic", id: "old" }, setting("gone", {}), whole[1][1]])
  assert.isString(copy.conflictOf([setting("other")], 2))
  assert.isUndefined(copy.conflictOf([setting("other")], 9))
})

it("some changes conflict even when they were decided on the latest version", () => {
  const copy = new CatalogCopy()
  advance(copy, [
    [1, put("a.b")],
    [2, { _tag: "DeleteTopic", id: "dead" }],
    [3, { _tag: "ReserveProducerIds", upTo: 5 }]
  ])
  const refused = [put("a.b", "x"), put("a_b"), put("a.b", "a.b", 1), put("dead"), {
    _tag: "ReserveProducerIds",
    upTo: 5
  }]
  for (const change of refused) assert.isString(copy.conflictOf([change], 3))
  assert.isString(copy.conflictOf([put("c", "1"), put("c", "2")], 3))
  assert.isUndefined(copy.conflictOf([{ _tag: "DeleteTopic", id: "a.b" }, put("a.b", "x")], 3))
})
