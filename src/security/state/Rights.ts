/** What the sender of one request may do. It reads the ACLs as they are when it is asked. */
import { CLUSTER, Operation, type ResourceType } from "../../schema/access.ts"
import { type AclIndex, APPLICABLE, bitsOf, type Subject } from "./AclIndex.ts"

interface Denial {
  readonly operation: Operation
  readonly type: ResourceType
  readonly name: string
}

/** The cluster needs no name. */
type Resource = [type: Exclude<ResourceType, "Cluster">, name: string] | [type: "Cluster"]

export interface Rights {
  /** For what the request asks to do. A no is noted as `denial`. */
  may(operation: Operation, ...resource: Resource): boolean
  /** For filtering a list, or for one way in of several, where a no is nothing to report. */
  has(operation: Operation, ...resource: Resource): boolean
  hasOnSome(operation: Operation, type: ResourceType): boolean
  /** As a response's authorised operations. */
  operationsOn(type: keyof typeof APPLICABLE, name?: string): number
  /** Of one such question, in the units of `Steps`. */
  readonly cost: number
  /** The first that `may` gave. */
  readonly denial: Denial | undefined
}

/** Of a super user, and of everyone while ACLs are off. */
export const UNRESTRICTED: Rights = {
  may: () => true,
  has: () => true,
  hasOnSome: () => true,
  operationsOn: (type) => APPLICABLE[type],
  cost: 0.1,
  denial: undefined
}

export class RightsByAcl implements Rights {
  denial: Denial | undefined
  readonly #acls: AclIndex
  readonly #subject: Subject

  constructor(acls: AclIndex, subject: Subject) {
    this.#acls = acls
    this.#subject = subject
  }

  get cost(): number {
    return this.#acls.decisionCost
  }

  may(operation: Operation, ...resource: Resource): boolean {
    if (this.has(operation, ...resource)) return true
    const [type, name = CLUSTER] = resource
    this.denial ??= { operation, type, name }
    return false
  }

  has(operation: Operation, ...[type, name = CLUSTER]: Resource): boolean {
    return (this.#acls.operationsOn(this.#subject, type, name) & 1 << Operation[operation]) !== 0
  }

  hasOnSome(operation: Operation, type: ResourceType): boolean {
    return this.#acls.allowsSome(this.#subject, type, bitsOf(operation))
  }

  operationsOn(type: keyof typeof APPLICABLE, name: string = CLUSTER): number {
    return this.#acls.operationsOn(this.#subject, type, name) & APPLICABLE[type]
  }
}

/** Anyone may ask, but only a client that may describe the cluster is told. */
export const clusterOperations = (rights: Rights): number =>
  rights.has("Describe", "Cluster") ? rights.operationsOn("Cluster") : 0
