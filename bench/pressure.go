package main

import (
	"encoding/binary"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"
)

const (
	hugeFrameBytes = 90_000_000
	growthMaxMiB   = 768
	pressureRounds = 4 // each case is one measurement, as long as this many rounds
)

var pressed = &table{
	title: "Pressure",
	note: "Each case runs once, on a new broker with default settings, so the healthy client's delivery includes a sync. " +
		fmt.Sprintf("Growth is the peak of resident memory over what it was before, and its goal is under %d MiB.", growthMaxMiB),
	columns: []string{"Case", "Growth MiB", "Met", "Quiet p99 µs", "p99 µs", "Slowest µs", "Still connected"},
}

var pressureCases = []struct {
	about   string
	prepare func(*broker) nuisance
}{
	{"200 connections announce 90 MB and stall", func(*broker) nuisance {
		return nuisance{connections: 200, behave: func(c *client, _ int) { sendPart(c, hugeFrameBytes, 0, 0) }}
	}},
	{"200 send 90 MB slowly, 64 KiB every 100 ms", func(*broker) nuisance {
		return nuisance{connections: 200, behave: func(c *client, _ int) { sendPart(c, hugeFrameBytes, hugeFrameBytes-1, 100*time.Millisecond) }}
	}},
	{"200 send all but the last byte of 90 MB", func(*broker) nuisance {
		return nuisance{connections: 200, behave: func(c *client, _ int) { sendPart(c, hugeFrameBytes, hugeFrameBytes-1, 0) }}
	}},
	{"4,000 send all but the last byte of 60 KB to 960 KB", func(*broker) nuisance {
		return nuisance{connections: 4000, behave: func(c *client, index int) {
			size := 60_000 << (index % 5)
			sendPart(c, size, size-1, 0)
		}}
	}},
	{"300 pipeline ApiVersions, Metadata or Fetch and never read", unreadResponses},
}

var (
	padding     = make([]byte, 64<<10)
	produceHead = encode(&kmsg.ProduceRequest{Version: 7, Acks: acksLeader})[4:]
)

// sendPart announces a Produce request of one size, and sends its head and then padding up to a smaller size.
func sendPart(c *client, announced, sent int, pause time.Duration) {
	c.send(append(binary.BigEndian.AppendUint32(nil, uint32(announced)), produceHead...))
	for left := sent - len(produceHead); left > 0; left -= len(padding) {
		c.send(padding[:min(left, len(padding))])
		time.Sleep(pause)
	}
}

// unreadResponses asks for three kinds of answer: small, large and built in memory, and large and read from a file.
func unreadResponses(b *broker) nuisance {
	b.createTopic(200, tinyRecord)
	var bursts [][]byte
	for _, frame := range [][]byte{encode(&kmsg.ApiVersionsRequest{}), encode(&kmsg.MetadataRequest{Version: 4}), largeFetch(b)} {
		bursts = append(bursts, slices.Repeat(frame, 100))
	}
	return nuisance{connections: 300, behave: func(c *client, index int) {
		for {
			c.send(bursts[index%len(bursts)])
		}
	}}
}

func pressure() {
	var failed error
	for _, pressureCase := range pressureCases {
		if err := attempt(func() { press(pressureCase.about, pressureCase.prepare) }); err != nil {
			results.add(pressed, pressureCase.about, "failed", verdict(false), "", "", "", "")
			failed = errors.Join(failed, fmt.Errorf("%s: %w", pressureCase.about, err))
		}
	}
	must(failed)
}

func press(about string, prepare func(*broker) nuisance) {
	withOurs(nil, func(b *broker) {
		offenders := prepare(b)
		healthy := newProbe(b, acksLeader)
		defer healthy.close()
		healthy.measure(options.round / 2) // warms up
		quiet := healthy.measure(options.round / 2)

		var beside sample
		b.settle()
		taken := offenders.during(b, func() { beside = healthy.measure(pressureRounds * options.round) })
		grownMiB := (slices.Max(taken.memory) - taken.memory[0]) * 1e6 / (1 << 20)
		results.add(pressed, about, number(grownMiB), verdict(grownMiB < growthMaxMiB), number(quiet[p99]), number(beside[p99]), number(beside[slowest]), whole(taken.held))
	})
}
