/**
 * The second half of replacing segments. Once a compacted segment has its swap name it has won, and these steps are
 * run, or run again after a crash, until it has its own.
 */
import * as Effect from "effect/Effect"
import { baseOffsetOfFile, segmentFileName, Suffix } from "../../../schema/storage/folderFormat.ts"
import type { StorageError } from "../../../services/log/StorageError.ts"
import { attempt } from "../attempt.ts"
import { segmentFileNames } from "./DiskSegment.ts"
import type { PartitionFolder } from "./PartitionFolder.ts"

/** `moveTo` renames the swap file. */
export const finishSwap = Effect.fnUntraced(function*(
  folder: PartitionFolder,
  range: { readonly from: number; readonly upTo: number },
  moveTo: (path: string) => void
): Effect.fn.Return<void, StorageError> {
  yield* folder.syncNames
  const replaced = (yield* attempt(() => folder.list()))
    .flatMap((name) => baseOffsetOfFile(name, Suffix.log) ?? [])
    .filter((baseOffset) => range.from < baseOffset && baseOffset < range.upTo)
  yield* folder.remove([range.from, ...replaced].flatMap(segmentFileNames))
  yield* folder.syncNames
  yield* attempt(() => moveTo(folder.pathOf(segmentFileName(range.from, Suffix.log))))
  yield* folder.syncNames
})
