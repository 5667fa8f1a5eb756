/** Who may see and change the broker: its settings, its ACLs and its quotas. */
import * as Effect from "effect/Effect"
import { type ResourceName, ResourceType } from "../../requests/configs.ts"
import { amendInTurns, DENIED, type Guard, guard, guardedWithin, onCluster, open } from "../../requests/Guard.ts"
import {
  AlterConfigs,
  ApiVersions,
  DescribeCluster,
  DescribeConfigs,
  DescribeLogDirs,
  IncrementalAlterConfigs,
  ListConfigResources
} from "../../schema/messages/cluster.ts"
import {
  AlterClientQuotas,
  CreateAcls,
  DeleteAcls,
  DescribeAcls,
  DescribeClientQuotas
} from "../../schema/messages/security.ts"
import { ListPartitionReassignments } from "../../schema/messages/topics.ts"
import type { Rights } from "../../security/state/Rights.ts"

type Owner = "Topic" | "Group" | "Cluster"

const ownerOf = ({ resourceType }: ResourceName): Owner => {
  if (resourceType === ResourceType.Topic) return "Topic"
  return resourceType === ResourceType.Group ? "Group" : "Cluster"
}

const mayOnSettings = (rights: Rights, operation: "DescribeConfigs" | "AlterConfigs", asked: ResourceName): boolean => {
  const owner = ownerOf(asked)
  return owner === "Cluster" ? rights.may(operation, owner) : rights.may(operation, owner, asked.resourceName)
}

/** Each type of resource is denied with a code of its own, so the request goes through a sieve for each. */
const onSettings = (
  api: typeof DescribeConfigs | typeof AlterConfigs | typeof IncrementalAlterConfigs,
  operation: "DescribeConfigs" | "AlterConfigs"
): Guard =>
  guard(api, (request, gate) => {
    type Step = (rest: typeof request) => ReturnType<typeof gate.pass>
    const sieve = (owner: Owner, next?: Step): Step => (rest) =>
      gate.passAllowed(
        rest,
        "resources",
        DENIED[owner],
        (asked) => ownerOf(asked) !== owner || mayOnSettings(gate.rights, operation, asked),
        next
      )
    return sieve("Topic", sieve("Group", sieve("Cluster")))(request)
  })

export const clusterGuards: ReadonlyArray<Guard> = [
  open(ApiVersions),
  guardedWithin(DescribeCluster),
  onCluster(ListPartitionReassignments, "Describe"),

  guard(DescribeLogDirs, (request, gate) => {
    if (!gate.rights.may("Describe", "Cluster")) return Effect.succeed({ errorCode: DENIED.Cluster, results: [] })
    return amendInTurns(gate.pass(request), function*({ results: [folder] }) {
      return { results: [{ ...folder, topics: yield* gate.keeping(folder.topics, ({ name }) => gate.sees(name)) }] }
    })
  }),

  onSettings(DescribeConfigs, "DescribeConfigs"),
  onSettings(AlterConfigs, "AlterConfigs"),
  onSettings(IncrementalAlterConfigs, "AlterConfigs"),

  guard(ListConfigResources, (request, gate) => {
    const { rights } = gate
    if (!rights.may("DescribeConfigs", "Cluster")) return gate.refuse(request, DENIED.Cluster)
    const isSeen = (listed: ResourceName): boolean =>
      ownerOf(listed) !== "Topic" || gate.sees(listed.resourceName)
      || rights.has("DescribeConfigs", "Topic", listed.resourceName)
    return amendInTurns(gate.pass(request), function*(body) {
      return { ...body, configResources: yield* gate.keeping(body.configResources, isSeen) }
    })
  }),

  onCluster(DescribeAcls, "Describe"),
  onCluster(CreateAcls, "Alter"),
  onCluster(DeleteAcls, "Alter"),
  onCluster(DescribeClientQuotas, "DescribeConfigs"),
  onCluster(AlterClientQuotas, "AlterConfigs")
]
