package main

import (
	"sync/atomic"
	"time"
)

// catchUp reads each partition from its start, over and over, on a connection of its own.
func catchUp(b *broker) trial {
	writers := bulk(batch16KB)
	t := writers.createTopic(b)
	writers.write(t, fillTimeMax, roundBytesMax)
	t.verify()

	round := func(duration time.Duration) sample {
		var bytes atomic.Int64
		meter := b.meter()
		together(writers.partitions, func(partition int) {
			c := connect(b.address)
			defer c.Close()
			for time.Since(meter.since) < duration {
				t.read(c, partition, 0, func(batch []byte) { bytes.Add(int64(len(batch))) })
			}
		})
		figures := transferred(float64(bytes.Load()), meter.read())
		figures[residentMB] = b.residentMB()
		return figures
	}
	return trial{round: round, finish: t.remove}
}
