package main

import (
	"fmt"
	"math"
	"math/rand/v2"
	"syscall"
	"time"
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

func moreGroups(b *broker) grower {
	g := newGroups(b)
	return func(size int) (func(time.Duration) tally, func()) {
		g.growTo(size)
		loop := closedLoop{connections: 50, inFlight: 1, frames: g.commits, check: expectCommitted}
		return func(duration time.Duration) tally { return loop.run(b, duration, math.MaxInt64) }, func() {
			if kept := g.countOffsets(1); kept != size {
				fail("%d of %d groups lost their committed offsets", size-kept, size)
			}
		}
	}
}
