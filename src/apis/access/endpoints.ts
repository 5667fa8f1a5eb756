/** How each API in `schema/messages/access/apis.ts` is answered. */
export const accessEndpoints = []
