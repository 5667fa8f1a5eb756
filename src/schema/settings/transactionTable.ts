/** The broker's settings for transactions. */
export const transactionTable = {}
