/** Asks the broker, again and again. The next question waits for the last answer, so a busy broker is asked less. */
import { useEffect, useState } from "preact/hooks"

const ANSWER_WAIT_MS = 10_000

type Query = Readonly<Record<string, string | number>>

export const queryText = (query: Query): string =>
  new URLSearchParams(Object.entries(query).map(([key, value]) => [key, String(value)])).toString()

export const ask = async <A>(path: string, query: Query = {}): Promise<A> => {
  const response = await fetch(`api/${path}?${queryText(query)}`, { signal: AbortSignal.timeout(ANSWER_WAIT_MS) })
    .catch(() => Promise.reject(new Error("The broker does not answer")))
  const body: unknown = await response.json()
  if (!response.ok) throw new Error((body as { error: string }).error)
  return body as A
}

interface Polled<A> {
  /** The last good answer stays while there is trouble. */
  readonly value?: A | undefined
  readonly trouble?: string
}

/** `step` is given what it last yielded. It starts afresh when one of `inputs` changes. */
export const usePoll = <A>(
  step: (last: A | undefined) => Promise<A>,
  everyMs: number,
  inputs: ReadonlyArray<unknown> = []
): Polled<A> => {
  const [polled, setPolled] = useState<Polled<A>>({})
  useEffect(() => {
    let isWanted = true
    const loop = async (): Promise<void> => {
      let value: A | undefined
      while (isWanted) {
        const next: Polled<A> = await step(value).then(
          (answer) => ({ value: value = answer }),
          (error: Error) => ({ value, trouble: error.message })
        )
        if (isWanted) setPolled(next)
        await new Promise((resolve) => window.setTimeout(resolve, everyMs))
        // A tab that is hidden gets no frames, and so asks nothing.
        await new Promise(requestAnimationFrame)
      }
    }
    void loop()
    return () => void (isWanted = false)
  }, inputs)
  return polled
}
