/** One broker's copy of who is a member and where each partition is placed. */
import type { MemberRow, News, Placement } from "../../schema/cluster/rows.ts"
import { assignLeaders } from "./assignLeaders.ts"

export interface Move {
  readonly id: number
  readonly nodeId: number
}

export class Layout {
  version = 0
  members: ReadonlyArray<MemberRow> = []
  /** A Placement is replaced when its partition is assigned, so its identity stands for one term of leadership. */
  readonly #topics = new Map<string, Array<Placement>>()

  apply(news: Pick<News, "layoutVersion" | "members" | "placements">, deletedTopicIds: ReadonlyArray<string>): void {
    this.version = news.layoutVersion
    this.members = news.members
    for (const id of deletedTopicIds) this.#topics.delete(id)
    for (const placement of news.placements) {
      const topic = this.#topics.get(placement.topicId) ?? []
      topic[placement.index] = placement
      this.#topics.set(placement.topicId, topic)
    }
  }

  placementOf(topicId: string, index: number): Placement | undefined {
    return this.#topics.get(topicId)?.[index]
  }

  placements(): Array<Placement> {
    return [...this.#topics.values()].flat()
  }

  hasLiveLeader({ session }: Placement): boolean {
    return this.members.some((member) => member.session === session)
  }

  /** A broker that came back under a new lease is given its partitions again, which starts a new epoch. */
  moves(): Array<Move> {
    if (this.members.length === 0) return []
    const topics = [...this.#topics.values()]
    const wanted = assignLeaders(
      topics.map((topic) => topic.map(({ nodeId }) => nodeId)),
      this.members.map(({ nodeId }) => nodeId)
    ).flat()
    return topics.flat().flatMap((placement, place) =>
      placement.nodeId === wanted[place] && this.hasLiveLeader(placement)
        ? []
        : { id: placement.id, nodeId: wanted[place] }
    )
  }
}
