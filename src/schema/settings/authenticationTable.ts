/** The broker's settings for SASL and its credentials. */
export const authenticationTable = {}
