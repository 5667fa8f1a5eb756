import * as Logger from "effect/Logger"

/** TestClock says these after a second of real time, so a test that kept them would fail on a busy machine. */
const FROM_TEST_CLOCK = /^A (test is using time|fiber woken by the test clock)/

/** A Layer that adds what is logged to `lines`. */
export const loggingTo = (lines: Array<string>, format = ({ message }) => String(message)) =>
  Logger.layer([Logger.make((entry) => {
    if (!FROM_TEST_CLOCK.test(String(entry.message))) lines.push(format(entry))
  })])
