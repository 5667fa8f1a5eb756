package main

import (
	"slices"
	"time"
)

// parkingTime lets a Fetch reach the broker and begin to wait.
const parkingTime = 500 * time.Microsecond

// probe times single records, each from its Produce to the answer of the Fetch that was waiting for it.
type probe struct {
	topic              *topic
	producer, consumer *client
	produce            []byte
}

func newProbe(b *broker, acks int16, settings ...string) probe {
	t := b.createTopic(1, tinyRecord, settings...)
	return probe{t, connect(b.address), connect(b.address), t.produceFrame(0, acks)}
}

func (p probe) close() {
	p.producer.Close()
	p.consumer.Close()
}

func (p probe) deliverOne() time.Duration {
	p.consumer.send(p.topic.fetchFrame(0, p.topic.acknowledged[0], fetchBytes, patience))
	time.Sleep(parkingTime)
	sent := time.Now()
	p.producer.send(p.produce)
	answer := p.consumer.receive()
	took := time.Since(sent)

	p.topic.expectIntact(fetchedRecords(answer))
	expectAcknowledged(p.producer.receive())
	p.topic.acknowledged[0]++
	return took
}

func (p probe) measure(duration time.Duration) sample {
	p.producer.allow(duration)
	p.consumer.allow(duration)
	var micros []float64
	meter := p.topic.broker.meter()
	for time.Since(meter.since) < duration {
		micros = append(micros, p.deliverOne().Seconds()*1e6)
	}
	return sample{
		cpuPerRecord: meter.read().cpuSeconds * 1e6 / float64(len(micros)),
		residentMB:   p.topic.broker.residentMB(),
		p50:          quantile(micros, 0.5),
		p99:          quantile(micros, 0.99),
		slowest:      slices.Max(micros),
	}
}

func delivery(acks int16, settings ...string) func(*broker) trial {
	return func(b *broker) trial {
		p := newProbe(b, acks, settings...)
		return trial{round: p.measure, finish: func() {
			p.close()
			p.topic.remove()
		}}
	}
}
