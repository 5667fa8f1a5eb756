/** Like `target.set(source, at)`, which goes byte by byte when either lies in shared memory. This is one memcpy. */
export const copyBytes = (target: Buffer, at: number, source: Uint8Array): void => {
  if (source.length > 0) target.fill(source, at, at + source.length)
}
