package main

import (
	"fmt"

	"github.com/twmb/franz-go/pkg/kmsg"
)

// groups have a committed offset on one topic, and no members. Each commits its own number.
type groups struct {
	topic   *topic
	commits [][]byte
}

func groupName(index int) string { return fmt.Sprintf("group-%d", index) }

func newGroups(b *broker) *groups {
	t := b.createTopic(1, tinyRecord)
	b.await("the group coordinator", func() bool {
		return b.ask(&kmsg.FindCoordinatorRequest{Version: 2, CoordinatorKey: groupName(0)}).(*kmsg.FindCoordinatorResponse).ErrorCode == 0
	})
	return &groups{topic: t}
}

func expectCommitted(body []byte) { expectNoError("OffsetCommit", firstPartitionError(body[4:])) }

func (g *groups) growTo(size int) {
	for index := len(g.commits); index < size; index++ {
		offset := kmsg.OffsetCommitRequestTopicPartition{Offset: int64(index), LeaderEpoch: -1}
		g.commits = append(g.commits, encode(&kmsg.OffsetCommitRequest{Version: 7, Group: groupName(index), Generation: -1,
			Topics: []kmsg.OffsetCommitRequestTopic{{Topic: g.topic.name, Partitions: []kmsg.OffsetCommitRequestTopicPartition{offset}}}}))
	}
	// Connections keep their own pace, so only a connection that goes through its share alone is sure to finish it.
	connections := max(10, size/1000)
	together(connections, func(part int) {
		share := g.commits[size*part/connections : size*(part+1)/connections]
		loop := closedLoop{connections: 1, inFlight: 5, frames: share, check: expectCommitted}
		if done := loop.run(g.topic.broker, fillTimeMax, int64(len(share))); done.requests < int64(len(share)) {
			fail("%d groups could not commit in %v", size, fillTimeMax)
		}
	})
}

// countOffsets asks one group in every so many, and counts those that have the offset which they committed.
func (g *groups) countOffsets(every int) (count int) {
	c := connect(g.topic.broker.address)
	defer c.Close()
	for index := 0; index < len(g.commits); index += every {
		stored := c.ask(&kmsg.OffsetFetchRequest{Version: 5, Group: groupName(index)}).(*kmsg.OffsetFetchResponse)
		expectNoError("OffsetFetch", stored.ErrorCode)
		if len(stored.Topics) == 1 && stored.Topics[0].Partitions[0].Offset == int64(index) {
			count++
		}
	}
	return count
}
