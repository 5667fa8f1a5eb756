package main

import (
	"cmp"
	"encoding/json"
	"fmt"
	"os"
	"os/signal"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"
)

const (
	healthyTopic   = "healthy"
	recordInterval = 5 * time.Millisecond
	topicInterval  = 100 * time.Millisecond
)

// routine is what a healthy client does: it writes records with acks=all to a topic of its own, and consumes them.
type routine struct {
	ValueBytes    int // those of tinyRecord, if zero
	CreatesTopics bool
}

// healthyClient is a process of its own, so that it never waits for the load generator's scheduler or collector.
// It runs without a pause, and reports on one stretch of time after another.
type healthyClient struct {
	*process
	stretches int
}

func (r routine) start(b *broker) *healthyClient {
	return &healthyClient{process: spawnRole("healthy", b.address, string(get(json.Marshal(r))))}
}

func stretchLabel(number int) string { return fmt.Sprintf("stretch %d: ", number) }

// endStretch yields the figures since the last call, once the requests in hand have been answered.
func (h *healthyClient) endStretch() (figures sample) {
	h.stretches++
	h.signal(syscall.SIGUSR1)
	h.await("the healthy client's figures", func() bool {
		_, line, _ := strings.Cut(h.output.String(), stretchLabel(h.stretches))
		return json.Unmarshal([]byte(line), &figures) == nil
	})
	return figures
}

func serveAsHealthy(address, plan string) {
	ended := make(chan os.Signal, 1)
	signal.Notify(ended, syscall.SIGUSR1)
	fmt.Println(attempt(func() {
		var r routine
		must(json.Unmarshal([]byte(plan), &r))
		b := &broker{name: "effect-broker", address: address}
		shape := batchShape{records: 1, valueBytes: cmp.Or(r.ValueBytes, tinyRecord.valueBytes)}
		p := b.createUntouched(healthyTopic, 1, shape).probe(acksAll)
		fmt.Println("ready")
		for stretch := 1; ; stretch++ {
			fmt.Println(stretchLabel(stretch) + string(get(json.Marshal(r.follow(p, ended)))))
		}
	}))
}

func (r routine) follow(p probe, ended <-chan os.Signal) sample {
	var micros []float64
	var slowestCreation time.Duration
	deliver := func() {
		for len(micros) == 0 || len(ended) == 0 {
			began := time.Now()
			p.producer.allow(0)
			p.consumer.allow(0)
			_, took := p.deliverOne()
			micros = append(micros, waitsBehind(took)...)
			time.Sleep(recordInterval - time.Since(began))
		}
		<-ended
	}
	create := func() {
		topicsCreated++
		began := time.Now()
		p.topic.broker.create(emptyTopic("new", topicsCreated))
		slowestCreation = max(slowestCreation, time.Since(began))
		time.Sleep(topicInterval)
	}
	if r.CreatesTopics {
		meanwhile(create, deliver)
	} else {
		deliver()
	}
	return sample{p99: quantile(micros, 0.99), slowest: max(slices.Max(micros), slowestCreation.Seconds()*1e6)}
}

// waitsBehind yields the microseconds of one delivery, and of each record that fell due before it ended.
// A client that only waited would count a stall of any length once, and its p99 would not move.
func waitsBehind(took time.Duration) (micros []float64) {
	for wait := took; wait > 0; wait -= recordInterval {
		micros = append(micros, wait.Seconds()*1e6)
	}
	return micros
}

func emptyTopic(prefix string, number int) kmsg.CreateTopicsRequestTopic {
	return kmsg.CreateTopicsRequestTopic{Topic: fmt.Sprintf("%s-%d", prefix, number), NumPartitions: 1, ReplicationFactor: 1}
}
