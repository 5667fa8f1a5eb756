/** Who may see, create, grow and delete topics. */
import { amend, DENIED, type Guard, guard, guardedWithin } from "../../requests/Guard.ts"
import {
  CreatePartitions,
  CreateTopics,
  DeleteTopics,
  DescribeTopicPartitions,
  Metadata
} from "../../schema/messages/topics.ts"
import { ErrorCode } from "../../schema/wire/ErrorCode.ts"

const createTopics = guard(CreateTopics, (request, gate) => {
  const { rights } = gate
  const mayCreate = (name: string): boolean => rights.has("Create", "Cluster") || rights.may("Create", "Topic", name)
  return amend(gate.passAllowed(request, "topics", DENIED.Topic, ({ name }) => mayCreate(name)), ({ topics }) => ({
    topics: topics.map((created) =>
      created.errorCode || rights.has("DescribeConfigs", "Topic", created.name)
        ? created
        : { name: created.name, topicId: created.topicId, topicConfigErrorCode: DENIED.Topic }
    )
  }))
})

const deleteTopics = guard(DeleteTopics, (request, gate) => {
  const { rights } = gate
  if (rights.has("Delete", "Cluster")) return gate.pass(request)
  const verdict = request.topics.length > 0
    ? gate.passAllowed(request, "topics", DENIED.Topic, (topic) => gate.mayOnTopic("Delete", topic))
    : gate.passAllowed(request, "topicNames", DENIED.Topic, (name) => rights.may("Delete", "Topic", name))
  // One who may see a topic is told the name behind its id, or that it does not exist.
  return amend(verdict, ({ responses }) => ({
    responses: responses.map((deleted) => {
      const name = deleted.errorCode === DENIED.Topic ? gate.nameOf(deleted) : undefined
      if (name === undefined || !gate.sees(name)) return deleted
      return gate.exists(name) ? { ...deleted, name } : { name, errorCode: ErrorCode.UnknownTopicOrPartition }
    })
  }))
})

export const topicGuards: ReadonlyArray<Guard> = [
  guardedWithin(Metadata),
  guardedWithin(DescribeTopicPartitions),
  createTopics,
  deleteTopics,
  guard(
    CreatePartitions,
    (request, gate) => gate.passAllowed(request, "topics", DENIED.Topic, (topic) => gate.mayOnTopic("Alter", topic))
  )
]
