package main

import (
	"fmt"
	"math"
	"math/rand/v2"
	"syscall"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"
)

const (
	// Resident memory wanders by about this much with the collector, which would swamp a small increase.
	memoryNoiseMB = 5
	flatCostMax   = 1.25
)

var grown = &table{
	title: "Growth",
	note: "One broker, not syncing, is warmed at a hundredth of the smaller size and then grown. Added memory is counted from there. " +
		fmt.Sprintf("The goals: the larger size adds at most ten times what the smaller did, allowing the smaller %d MB for noise, ", memoryNoiseMB) +
		fmt.Sprintf("and a request costs at most %g times the CPU.", flatCostMax),
	columns: []string{"What grows", "Sizes", "Resident MB", "Added MB", "Met", "Request", "CPU µs, smaller", "CPU µs, larger", "Ratio", "Met"},
}

// grower brings a broker to a size, and yields a load whose cost should not depend on it.
type grower func(size int) (load func(time.Duration) tally, verify func())

var dimensions = []struct {
	name, request string
	smaller       int
	prepare       func(*broker) grower
}{
	{"Idle connections", "Produce", crowdSize / 10, moreConnections},
	{"Partitions", "Produce, to each in turn", 500, morePartitions},
	{"Groups", "OffsetCommit, for each in turn", 1000, moreGroups},
	{"MB of log", "Fetch of 16 KB, at random", 200, moreLog},
}

func growth() {
	for _, d := range dimensions {
		withOurs(noSync, func(b *broker) {
			grow := d.prepare(b)
			var steps []series
			for _, size := range []int{d.smaller / 100, d.smaller, d.smaller * 10} {
				load, verify := grow(size)
				syscall.Sync()
				round := func(duration time.Duration) sample {
					return sample{cpuPerRequest: load(duration).cpuMicrosPerRequest(), residentMB: b.residentMB()}
				}
				if len(steps) == 0 {
					briefWarmUp.run(b.name+" on growth", cpuPerRequest, round)
					steps = append(steps, series{round(options.round / 3)})
				} else {
					round(options.round / 3) // touches what is new
					steps = append(steps, repeat(options.round/3, round))
				}
				verify()
			}
			base, smaller, larger := steps[0].median(residentMB), steps[1].median(residentMB), steps[2].median(residentMB)
			costRatio := steps[2].median(cpuPerRequest) / steps[1].median(cpuPerRequest)
			results.add(grown, d.name, whole(d.smaller)+" → "+whole(d.smaller*10),
				number(smaller)+" → "+number(larger), number(smaller-base)+" → "+number(larger-base),
				verdict(larger-base <= 10*(max(0, smaller-base)+memoryNoiseMB)),
				d.request, steps[1].spread(cpuPerRequest), steps[2].spread(cpuPerRequest), times(costRatio), verdict(costRatio <= flatCostMax))
		})
	}
}

func smallWrites(t *topic) func(time.Duration) tally {
	return func(duration time.Duration) tally { return small.write(t, duration, roundBytesMax) }
}

func moreConnections(b *broker) grower {
	t := small.createTopic(b)
	var crowds []*process
	var open int
	return func(size int) (func(time.Duration) tally, func()) {
		crowds, open = append(crowds, gatherCrowd(b, size-open)), size
		return smallWrites(t), func() {
			t.verify()
			for _, crowd := range crowds {
				expectStillThere(crowd)
			}
		}
	}
}

func morePartitions(b *broker) grower {
	t := b.createTopic(1, tinyRecord)
	return func(size int) (func(time.Duration) tally, func()) {
		t.widen(size)
		return smallWrites(t), t.verify
	}
}

func moreLog(b *broker) grower {
	const places = 10_000
	t := b.createTopic(1, batch16KB)
	random := rand.New(rand.NewPCG(1, 1))
	return func(megabytes int) (func(time.Duration) tally, func()) {
		bulk(batch16KB).write(t, fillTimeMax, int64(megabytes)*1e6-t.storedBytes())
		loop := closedLoop{connections: 16, inFlight: 1, check: func(body []byte) { t.expectIntact(fetchedRecords(body)) }}
		for range places {
			loop.frames = append(loop.frames, t.fetchFrame(0, t.offsetOf(random.Int64N(t.acknowledged[0])), int32(len(t.batch)), fetchWait))
		}
		return func(duration time.Duration) tally { return loop.run(b, duration, math.MaxInt64) }, t.verify
	}
}

// moreGroups makes groups that have a committed offset and no members. Each commits its own number.
func moreGroups(b *broker) grower {
	const commitVersion = 7
	t := b.createTopic(1, tinyRecord)
	groupName := func(index int) string { return fmt.Sprintf("group-%d", index) }
	commit := func(index int) []byte {
		offset := kmsg.OffsetCommitRequestTopicPartition{Offset: int64(index), LeaderEpoch: -1}
		return encode(&kmsg.OffsetCommitRequest{Version: commitVersion, Group: groupName(index), Generation: -1,
			Topics: []kmsg.OffsetCommitRequestTopic{{Topic: t.name, Partitions: []kmsg.OffsetCommitRequestTopicPartition{offset}}}})
	}
	b.await("the group coordinator", func() bool {
		return b.ask(&kmsg.FindCoordinatorRequest{Version: 2, CoordinatorKey: groupName(0)}).(*kmsg.FindCoordinatorResponse).ErrorCode == 0
	})
	loop := closedLoop{connections: 50, inFlight: 1, check: func(body []byte) { expectNoError("OffsetCommit", firstPartitionError(body[4:])) }}

	return func(size int) (func(time.Duration) tally, func()) {
		for len(loop.frames) < size {
			loop.frames = append(loop.frames, commit(len(loop.frames)))
		}
		// Connections keep their own pace, so only a connection that goes through its share alone is sure to finish it.
		together(10, func(part int) {
			share := loop.frames[size*part/10 : size*(part+1)/10]
			closedLoop{connections: 1, inFlight: 5, frames: share, check: loop.check}.run(b, fillTimeMax, int64(len(share)))
		})
		return func(duration time.Duration) tally { return loop.run(b, duration, math.MaxInt64) }, func() {
			c := connect(b.address)
			defer c.Close()
			for index := range size {
				stored := c.ask(&kmsg.OffsetFetchRequest{Version: 5, Group: groupName(index)}).(*kmsg.OffsetFetchResponse)
				if len(stored.Topics) != 1 || stored.Topics[0].Partitions[0].Offset != int64(index) {
					fail("%s lost its committed offset", groupName(index))
				}
			}
		}
	}
}
