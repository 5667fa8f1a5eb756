package main

import (
	"fmt"
	"slices"
	"time"
)

// The isolation cases whose clients never read.

// manyPacketsBytes makes a record that feels a shortage of TCP memory. Linux lets one packet into an empty
// socket however short it is, so a record that fits in one, up to 64 KiB on loopback, is never dropped.
const manyPacketsBytes = 100_000

// hoarders each ask as soon as they have connected. Short of TCP memory, Linux allows a socket an equal share among
// those that exist, so a crowd that connects first and asks later stays just under the limit at which packets are dropped.
func hoarders(b *broker) nuisance {
	compileHotPaths(b) // a cold broker's quiet p99 would make the goal easy
	return nuisance{connections: 1000, opening: slices.Repeat(largeFetch(b), 3)}
}

func idleReaders(b *broker) disturbance { return hoarders(b).disturb(b, time.Sleep) }

func pipeliners(b *broker) disturbance { return unreadResponses(b).disturb(b, time.Sleep) }

func idleReadersAndFlood(b *broker) disturbance {
	flooder := producers{connections: 1, inFlight: 1000, partitions: 1, acks: acksLeader, shape: tinyRecord}
	flooded := flooder.createTopic(b)
	var flood tally
	readers := hoarders(b).disturb(b, func(duration time.Duration) { flood = flooder.write(flooded, duration, roundBytesMax) })
	return disturbance{stay: readers.stay, confirm: func() string {
		flooded.verify()
		return fmt.Sprintf("%s; %s writes/s", readers.confirm(), number(float64(flood.requests)/flood.seconds))
	}}
}

// disturb keeps the nuisance up for a stretch, which it has the caller spend.
func (n nuisance) disturb(b *broker, spend func(time.Duration)) disturbance {
	var taken toll
	return disturbance{
		stay: func(beforeLeaving func()) {
			taken = n.during(b, func() {
				spend(stretchRounds * options.round)
				beforeLeaving()
			})
		},
		confirm: func() string {
			// A smoke run may end before small answers have added up.
			if taken.backedUp == 0 || taken.backedUp < n.connections/2 && !options.smoke {
				fail("answers piled up on only %d of %d connections", taken.backedUp, n.connections)
			}
			lastThird := len(taken.memory) * 2 / 3
			return fmt.Sprintf("%s backed up, %s still connected; resident MB %s, then at most %s, and %s in the last third",
				whole(taken.backedUp), whole(taken.held),
				number(taken.memory[0]), number(slices.Max(taken.memory[:lastThird])), number(slices.Max(taken.memory[lastThird:])))
		},
	}
}
