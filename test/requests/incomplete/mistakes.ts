/** Never run. The compiler fails on this file if it lets any of these mistakes pass. */
import * as Effect from "effect/Effect"
import { byKey, define, type Definition } from "../../../src/requests/Definition.ts"
import { onGroup, open } from "../../../src/requests/Guard.ts"
import type { Messages } from "../../../src/schema/messages/apis.ts"
import { DeleteGroups, Heartbeat } from "../../../src/schema/messages/groups.ts"

const refuse = (_: unknown, errorCode: number) => ({ errorCode })
const serve = Effect.succeed(() => Effect.succeed({ errorCode: 0 }))

const heartbeat = define(Heartbeat, { guard: onGroup("Read"), refuse, serve })
// @ts-expect-error Who may call it?
define(Heartbeat, { refuse, serve })
// @ts-expect-error How is it refused?
define(Heartbeat, { guard: open, serve })
// @ts-expect-error How is it served?
define(Heartbeat, { guard: open, refuse })

declare const list: { [Name in keyof Messages]: Definition<Messages[Name], never> }

define(DeleteGroups, { ...list.DeleteGroups, guard: open })
// @ts-expect-error Its response has no code at the top, so the denial would be lost.
define(DeleteGroups, { ...list.DeleteGroups, refuse })
// @ts-expect-error Its request has no one group.
define(DeleteGroups, { ...list.DeleteGroups, guard: onGroup("Delete") })

byKey({ ...list, Heartbeat: heartbeat })
// @ts-expect-error A message has no definition.
byKey(list as Omit<typeof list, "Heartbeat">)
// @ts-expect-error A definition has no message.
byKey({ ...list, Undeclared: heartbeat })
// @ts-expect-error A definition stands under another's name.
byKey({ ...list, DeleteGroups: heartbeat })
