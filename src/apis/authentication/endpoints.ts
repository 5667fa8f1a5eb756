/** How each API in `schema/messages/authentication/apis.ts` is answered. */
export const authenticationEndpoints = []
