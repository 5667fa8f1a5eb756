/**
 * What the coordinator knows of one group. Its offsets outlive its members, and either protocol may come to own it.
 * Deadlines are on the liveness clock, and every other time is on the data clock.
 */
import type { Stored } from "../../schema/groups/GroupRecord.ts"
import type { JoinGroup } from "../../schema/messages/groups/JoinGroup.ts"
import type { SyncGroup } from "../../schema/messages/groups/SyncGroup.ts"
import type { RequestOf, ResponseOf } from "../../schema/wire/Api.ts"

/** Takes a request's one answer, now or in a later decision. It is released once the records so far are committed. */
export type Reply<A> = (answer: A) => void

/** Who sent a request. */
export interface Caller {
  readonly version: number
  readonly clientId: string
  readonly clientHost: string
  /** Stands for the connection, by identity. */
  readonly connection: object
}

/** A member's proof of life. It is never stored. */
export interface Session {
  deadline: number
  /** Kept only under `group.leave.on.disconnect`. */
  connections?: Set<object>
  /** Its last connection has closed, so it ends even while it waits for an answer. */
  isAbandoned?: boolean
}

export type Protocols = RequestOf<typeof JoinGroup>["protocols"]

export interface ClassicMember {
  memberId: string
  readonly instanceId: string | null
  clientId: string
  clientHost: string
  rebalanceTimeoutMs: number
  sessionTimeoutMs: number
  /** In order of preference. */
  protocols: Protocols
  assignment: Uint8Array
  session: Session
  /** It has not yet been part of a generation. */
  isNew: boolean
  joining?: Reply<ResponseOf<typeof JoinGroup>> | undefined
  syncing?: Reply<ResponseOf<typeof SyncGroup>> | undefined
}

/** Only `Empty` and `Stable` are stored. A restart forgets a rebalance, and the members begin it again. */
export type ClassicState = "Empty" | "PreparingRebalance" | "CompletingRebalance" | "Stable"

export interface ClassicGroup {
  stored: Stored<"ClassicGroup"> | null
  state: ClassicState
  protocolType: string
  protocolName: string | null
  generation: number
  leaderId: string | null
  members: Map<string, ClassicMember>
  /** Members that were given an id and have yet to join with it. */
  readonly pending: Map<string, Session>
  /** Members of this generation that have yet to ask for their assignment. */
  readonly unsynced: Set<string>
  /** The end of the wait for joins, or for syncs. */
  deadline: number
  /** While a group that was empty waits for more members: the latest that it may wait, and its size when it last did. */
  gathering: { readonly until: number; readonly size: number } | undefined
}

/** Each stored table holds the values of one type of record, and only `replay` changes it. */
export interface ConsumerGroup {
  epoch: Stored<"GroupEpoch"> | null
  targetEpoch: Stored<"TargetEpoch"> | null
  readonly members: Map<string, Stored<"Member">>
  /** What the assignor gave each member. */
  readonly targets: Map<string, Stored<"Target">>
  /** How far each member has come towards its target. */
  readonly progress: Map<string, Stored<"Progress">>
  readonly patterns: Map<string, Stored<"Pattern">>

  // Indexes of the tables above.
  /** Topic id, then partition, to the member that holds it or has yet to give it up. */
  readonly owners: Map<string, Map<number, string>>
  readonly membersByInstance: Map<string, string>
  readonly subscribersByTopic: Map<string, number>
  readonly subscribersByPattern: Map<string, number>

  // Never stored.
  readonly sessions: Map<string, Session>
  readonly revocationDeadlines: Map<string, number>
  /** The version of the broker's topics that the group's hash, and each pattern, was last held against. */
  topicsVersion: number | undefined
  readonly patternVersions: Map<string, number>
}

export interface Group {
  readonly id: string
  /** By topic name, then partition. */
  readonly offsets: Map<string, Map<number, Stored<"Offset">>>
  /** Empty while `consumer` is there. */
  classic: ClassicGroup
  consumer: ConsumerGroup | undefined
  /** The estimated memory of the classic members, as the shard last counted it. */
  classicBytes: number
}

export const newClassicGroup = (): ClassicGroup => ({
  stored: null,
  state: "Empty",
  protocolType: "",
  protocolName: null,
  generation: 0,
  leaderId: null,
  members: new Map(),
  pending: new Map(),
  unsynced: new Set(),
  deadline: Infinity,
  gathering: undefined
})

export const newConsumerGroup = (): ConsumerGroup => ({
  epoch: null,
  targetEpoch: null,
  members: new Map(),
  targets: new Map(),
  progress: new Map(),
  patterns: new Map(),
  owners: new Map(),
  membersByInstance: new Map(),
  subscribersByTopic: new Map(),
  subscribersByPattern: new Map(),
  sessions: new Map(),
  revocationDeadlines: new Map(),
  topicsVersion: undefined,
  patternVersions: new Map()
})

export const newGroup = (id: string): Group => ({
  id,
  offsets: new Map(),
  classic: newClassicGroup(),
  consumer: undefined,
  classicBytes: 0
})

export const hasMembers = ({ classic, consumer }: Group): boolean =>
  consumer === undefined ? classic.state !== "Empty" : consumer.members.size > 0

/** Nothing is stored for it and nobody waits on it, so it does not exist. */
export const isVacant = ({ classic, consumer, offsets }: Group): boolean =>
  offsets.size === 0 && consumer === undefined && classic.stored === null && classic.state === "Empty"
  && classic.pending.size === 0
