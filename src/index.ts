/** Everything that the package promises to a program. */
export { Broker, type BrokerOptions } from "./Broker.ts"
