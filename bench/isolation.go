package main

import (
	"fmt"
	"syscall"
	"time"
)

const (
	slowdownMax  = 2
	slowestMaxMs = 250
	// The quiet stretch, and a disturbance that has no end of its own, each last as long as this many rounds.
	stretchRounds = 4
	// A broker has finished what it was left to do once its share of a core is within this of the quiet one.
	restingMargin = 0.15
	aftermathMax  = 30 * time.Second
)

var isolated = &table{
	title: "Isolation",
	note: fmt.Sprintf("Each case runs once, on a new broker. A healthy client writes a record with `acks=all` every %v, ", recordInterval) +
		"and times it until it is both acknowledged and consumed; records that fall due during a stall count with their wait. " +
		"It is measured alone, and then from before the load begins until the broker is at rest again. " +
		"Where clients never read, the p99 covers their coming and their stay, and the slowest request also their leaving all at once. " +
		fmt.Sprintf("The goals: its slowest request takes under %d ms, and beside the 1,000 its p99 is at most %d times the quiet one. ", slowestMaxMs, slowdownMax) +
		"TCP memory is the peak for the whole machine.",
	columns: []string{"Case", "Beside", "Quiet p99 ms", "p99 ms", "Ratio", "Met", "Slowest ms", "Met", "TCP MB", "What the load did"},
}

// isolation is a load that should cost other clients nothing.
type isolation struct {
	about     string
	broker    func() *broker // one with default settings, if nil
	prepare   func(*broker) disturbance
	healthy   routine
	boundsP99 bool
}

// disturbance has its requests built beforehand and its answers read afterwards, to leave the cores to the broker.
type disturbance struct {
	run func()
	// stay stands in for run where clients stay for a while. It calls back just before they all reset their connections.
	stay func(beforeLeaving func())
	// confirm fails unless the load really happened, and says what it did.
	confirm func() string
}

func (i isolation) named(name string) workload {
	return workload{"isolation/" + name, i.about, alone(func() { i.measure(name) })}
}

func (i isolation) measure(name string) {
	if i.broker == nil {
		i.broker = func() *broker { return newOurs() }
	}
	b := i.broker()
	defer b.discard()
	b.start()
	load := i.prepare(b)
	b.settle()
	healthy := i.healthy.start(b)
	defer healthy.kill()
	syscall.Sync()
	time.Sleep(2 * options.round)
	healthy.endStretch() // warms up

	meter := b.meter()
	time.Sleep(stretchRounds * options.round)
	used, quiet := meter.read(), healthy.endStretch()

	var tcpPeakMB float64
	var whileThere sample
	meanwhile(func() {
		tcpPeakMB = max(tcpPeakMB, tcpMemoryMB())
		time.Sleep(watchInterval)
	}, func() {
		if load.stay == nil {
			load.run()
		} else {
			load.stay(func() { whileThere = healthy.endStretch() })
		}
		// Work that is put off until after the answer can stall others just as well.
		if !b.awaitCPUBelow(used.cpuSeconds/used.seconds+restingMargin, options.round/3, aftermathMax) {
			fail("the broker was still busy %v after the load", aftermathMax)
		}
	})
	beside := healthy.endStretch()
	if whileThere != nil {
		beside = sample{p99: whileThere[p99], slowest: max(whileThere[slowest], beside[slowest])}
	}

	slowdown, p99Met := beside[p99]/quiet[p99], ""
	if i.boundsP99 {
		p99Met = verdict(slowdown <= slowdownMax)
	}
	slowestMs := beside[slowest] / 1e3
	results.add(isolated, "`"+name+"`", i.about, number(quiet[p99]/1e3), number(beside[p99]/1e3), times(slowdown), p99Met,
		number(slowestMs), verdict(slowestMs < slowestMaxMs), number(tcpPeakMB), load.confirm())
}
