package main

import (
	"fmt"
	"slices"
	"time"
)

const (
	mainThread    unit = "Main thread"
	busiestThread unit = "Busiest other"
	secondThread  unit = "Second busiest"
	otherThreads  unit = "All the rest"
)

var parallelism = &table{
	title: "Two Processors against one",
	note: "The load of `produce-zstd`. The last four columns are CPU time by thread, in percent of a core. " +
		"Node does not name its threads, so those beside the main one are ranked: the busiest are the Processors.",
	columns: []string{"Processors", "MB/s", "Ratio", "CPU µs/MB", "Resident MB",
		string(mainThread), string(busiestThread), string(secondThread), string(otherThreads)},
}

func parallel() {
	var brokers []*broker
	for _, processors := range []int{1, 2} {
		b := newOurs(append(slices.Clone(noSync), fmt.Sprintf("num.network.threads=%d", processors))...)
		defer b.discard()
		b.name = fmt.Sprintf("effect-broker with %d", processors)
		b.start()
		brokers = append(brokers, b)
	}
	sides := alternate("parallel", brokers, true, byteRate, func(b *broker) trial {
		return bulk(batchZstd).prepareWith(b, measureThreads)
	})
	for index, side := range sides {
		row := []string{fmt.Sprint(index + 1), side.spread(byteRate), times(side.median(byteRate) / sides[0].median(byteRate))}
		for _, u := range []unit{cpuPerMB, residentMB, mainThread, busiestThread, secondThread, otherThreads} {
			row = append(row, number(side.median(u)))
		}
		results.add(parallelism, row...)
	}
}

func measureThreads(t *topic, duration time.Duration) sample {
	before, since := t.broker.cpuSecondsByThread(), time.Now()
	figures := bulk(batchZstd).measure(t, duration)
	seconds := time.Since(since).Seconds()

	var others []float64
	for thread, used := range t.broker.cpuSecondsByThread() {
		if percent := 100 * (used - before[thread]) / seconds; thread == t.broker.pid() {
			figures[mainThread] = percent
		} else {
			others = append(others, percent)
		}
	}
	slices.Sort(others)
	slices.Reverse(others)
	figures[busiestThread], figures[secondThread] = others[0], others[1]
	for _, percent := range others[2:] {
		figures[otherThreads] += percent
	}
	return figures
}
