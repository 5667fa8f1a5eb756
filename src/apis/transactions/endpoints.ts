/** How each API in `schema/messages/transactions/apis.ts` is answered. */
export const transactionEndpoints = []
