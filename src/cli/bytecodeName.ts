/** V8 takes bytecode from any Node with its own version, though a patch of Node may have changed it, and then crashes. */
export const BYTECODE_NAME: string = `program-${process.version}-${process.platform}-${process.arch}.bytecode`
