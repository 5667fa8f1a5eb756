package main

import (
	"fmt"
	"slices"
	"strings"
	"time"
)

const (
	slowdownMax = 2
	// Memory has levelled off if its peak in the last third of the time is within this of the peak before.
	lateGrowthMax = 1.05
)

var isolated = &table{
	title: "Isolation",
	note: "A healthy client's `delivery`, first alone and then beside 1,000 clients that each ask five times for 32 MiB and never read, " +
		"and one that keeps 1,000 small Produce requests in flight. Memory is shown at even steps through the second part; " +
		"its ratio is the peak of the last third to the peak before.",
	columns: []string{"Figure", "Quiet", "Beside them", "Ratio", "Goal", "Met"},
}

func isolation() {
	withOurs(noSync, func(b *broker) {
		compileHotPaths(b)
		fetches := slices.Repeat(largeFetch(b), 5)
		hoarders := nuisance{1000, func(c *client, _ int) { c.send(fetches) }}
		flooder := producers{connections: 1, inFlight: 1000, partitions: 1, acks: acksLeader, shape: tinyRecord}
		flooded := flooder.createTopic(b)
		healthy := newProbe(b, acksLeader)
		defer healthy.close()

		briefWarmUp.run(b.name+" on isolation", p50, healthy.measure)
		quiet := repeat(options.round, healthy.measure)
		var beside series
		var flood tally
		memory, held := hoarders.during(b, func() {
			beside = repeat(2*options.round, func(duration time.Duration) (figures sample) {
				together(2, func(index int) {
					if index == 0 {
						flood = flooder.write(flooded, duration, roundBytesMax)
					} else {
						figures = healthy.measure(duration)
					}
				})
				figures[requestRate] = float64(flood.requests) / flood.seconds
				return figures
			})
		})
		flooded.verify()
		reportIsolation(quiet, beside, memory)
		results.add(isolated, "of the 1,000, still connected", "", whole(held), "", "", "")
	})
}

func reportIsolation(quiet, beside series, memory []float64) {
	for _, u := range []unit{p50, p99, slowest} {
		slowdown, target, met := beside.median(u)/quiet.median(u), "", ""
		if u == p99 {
			target, met = fmt.Sprintf("at most %d×", slowdownMax), verdict(slowdown <= slowdownMax)
		}
		results.add(isolated, string(u), quiet.spread(u), beside.spread(u), times(slowdown), target, met)
	}
	results.add(isolated, "the flood's "+string(requestRate), "", beside.spread(requestRate), "", "", "")

	const steps = 6
	var shown []string
	for step := 1; step <= steps; step++ {
		shown = append(shown, number(memory[(len(memory)-1)*step/steps]))
	}
	lastThird := len(memory) * 2 / 3
	lateGrowth := slices.Max(memory[lastThird:]) / slices.Max(memory[:lastThird])
	results.add(isolated, string(residentMB), number(memory[0]), strings.Join(shown, " → "), times(lateGrowth),
		fmt.Sprintf("at most %g×", lateGrowthMax), verdict(lateGrowth <= lateGrowthMax))
}
