/** For measuring, never for timers. Unlike a Clock, it reads the same on every thread, and no test can move it. */
export const stopwatchMs = (): number => Number(process.hrtime.bigint()) / 1e6
