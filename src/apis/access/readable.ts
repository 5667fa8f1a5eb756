/** Fetch asks at each read, rather than once in a guard: a session or a long poll outlasts a change of the ACLs. */
import { type Rights, UNRESTRICTED } from "../../core/access/Rights.ts"
import { ErrorCode } from "../../schema/wire/ErrorCode.ts"
import { refusal } from "../../schema/wire/Refusal.ts"
import type { Topics } from "../../services/log/Topics.ts"
import type { Resolve } from "../fetch/readPartitions.ts"

const DENIED = refusal(ErrorCode.TopicAuthorizationFailed)

export const readable = (rights: Rights, topics: Topics["Service"], resolve: Resolve): Resolve =>
  rights === UNRESTRICTED ? resolve : (wanted) => {
    const name = topics.byId.get(wanted.topicId)?.name ?? wanted.topic
    // With no name, it is an id that no topic has.
    return name === "" || rights.may("Read", "Topic", name) ? resolve(wanted) : DENIED
  }
