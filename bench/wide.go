package main

import (
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"
)

// The isolation cases in which a few requests give the broker much to do, or long to wait.

const (
	slowTopic       = "slow"
	openingTime     = 3 * time.Second
	describedTopics = 50_000
	checkpointWait  = 3 * time.Second
	folderPoll      = 100 * time.Millisecond
)

// newSlowToOpen is the broker as a library, with a wrapped LogStore. A real recovery would last as long as the machine made it.
func newSlowToOpen() *broker {
	b := newOurs()
	script := []string{"node", filepath.Join(projectFolder, "bench", "slowOpen.mjs"),
		get(filepath.Abs(options.build)), slowTopic, strconv.FormatInt(openingTime.Milliseconds(), 10)}
	b.argv = slices.Concat(script, b.argv[2:])
	return b
}

func slowOpen(b *broker) disturbance {
	const producerCount = 8 // as many as there are Handlers
	t := b.createUntouched(slowTopic, 1, tinyRecord)
	var writes []*exchange
	for range producerCount {
		writes = append(writes, newExchange(b, t.produceFrame(0, acksAll)))
	}
	return disturbance{
		run: func() { together(producerCount, func(index int) { writes[index].run() }) },
		confirm: func() string {
			shortest := patience
			for _, write := range writes {
				expectAcknowledged(write.answer)
				shortest = min(shortest, write.took)
			}
			if shortest < openingTime*9/10 {
				fail("a producer waited only %v for the slow partition", shortest)
			}
			t.acknowledged[0] = producerCount
			t.verify()
			return "Each waited at least " + inSeconds(shortest)
		},
	}
}

func firstWrite(b *broker) disturbance {
	return writeToEach(b.createUntouched("wide", 10_000, tinyRecord))
}

// writeToEach lasts until the checkpoint that follows the write has reached every partition.
func writeToEach(t *topic) disturbance {
	b := t.broker
	partitions := make([]int, len(t.acknowledged))
	for partition := range partitions {
		partitions[partition] = partition
	}
	write := newExchange(b, t.produceFrameFor(partitions, acksAll))
	var checkpointed time.Duration
	return disturbance{
		run: func() {
			began := time.Now()
			write.run()
			expectAcknowledged(write.answer)
			b.await("a checkpoint of every partition", func() bool {
				time.Sleep(folderPoll)
				for len(partitions) > 0 && t.hasRecoveryPoint(partitions[0]) {
					partitions = partitions[1:]
				}
				return len(partitions) == 0
			})
			checkpointed = time.Since(began)
		},
		confirm: func() string {
			for _, written := range decode(&kmsg.ProduceResponse{Version: produceVersion}, write.answer).Topics[0].Partitions {
				expectNoError("Produce", written.ErrorCode)
				t.acknowledged[written.Partition]++
			}
			if missed := slices.Index(t.acknowledged, 0); missed >= 0 {
				fail("the write to partition %d was not answered", missed)
			}
			t.verify()
			return fmt.Sprintf("Acknowledged in %s, checkpointed in %s", inSeconds(write.took), inSeconds(checkpointed))
		},
	}
}

func (t *topic) hasRecoveryPoint(partition int) bool {
	_, err := os.Stat(filepath.Join(t.broker.dataFolder(), fmt.Sprintf("%s-%d", t.name, partition), "recovery-point"))
	return err == nil
}

func removal(b *broker) disturbance {
	t := b.createUntouched("doomed", 5000, tinyRecord)
	fill := writeToEach(t)
	fill.run()
	fill.confirm()
	if !b.hasOthersSegment() {
		fail("the topic to remove has no segments")
	}
	var answered, removed time.Duration
	return disturbance{
		run: func() {
			began := time.Now()
			t.delete()
			answered = time.Since(began)
			b.await("a deleted topic's files to go", func() bool {
				time.Sleep(folderPoll)
				return !b.hasOthersSegment()
			})
			removed = time.Since(began)
		},
		confirm: func() string {
			return fmt.Sprintf("Answered in %s, files gone in %s", inSeconds(answered), inSeconds(removed))
		},
	}
}

// hasOthersSegment looks for a segment that is not the healthy client's, whatever its folder has been renamed to.
func (b *broker) hasOthersSegment() (found bool) {
	filepath.WalkDir(b.dataFolder(), func(path string, _ fs.DirEntry, _ error) error {
		if strings.HasSuffix(path, "0.log") && filepath.Base(filepath.Dir(path)) != healthyTopic+"-0" {
			found = true
			return fs.SkipAll
		}
		return nil // a folder may go while it is being read
	})
	return found
}

func newWithRoomForTopics() *broker {
	return newOurs(fmt.Sprint("max.partitions=", describedTopics+1))
}

func describeConfigs(b *broker) disturbance {
	request := &kmsg.DescribeConfigsRequest{Version: 2}
	var topics []kmsg.CreateTopicsRequestTopic
	for index := range describedTopics {
		topics = append(topics, emptyTopic("described", index))
		request.Resources = append(request.Resources,
			kmsg.DescribeConfigsRequestResource{ResourceType: kmsg.ConfigResourceTypeTopic, ResourceName: topics[index].Topic})
	}
	for some := range slices.Chunk(topics, 1000) {
		b.create(some...)
	}
	describe := newExchange(b, encode(request))
	return disturbance{run: describe.run, confirm: func() string {
		described := decode(request.ResponseKind(), describe.answer).(*kmsg.DescribeConfigsResponse).Resources
		for _, resource := range described {
			expectNoError("DescribeConfigs", resource.ErrorCode)
		}
		if len(described) != describedTopics || len(described[0].Configs) == 0 {
			fail("the answer has %d topics, or no settings", len(described))
		}
		return fmt.Sprintf("%s MB answered in %s", number(float64(len(describe.answer))/1e6), inSeconds(describe.took))
	}}
}

func deleteUnderGroups(b *broker) disturbance {
	const groupCount, askEvery = 100_000, 100
	g := newGroups(b)
	g.growTo(groupCount)
	if kept := g.countOffsets(askEvery); kept != groupCount/askEvery {
		fail("only %d of %d groups that were asked have their offsets", kept, groupCount/askEvery)
	}
	var answered time.Duration
	return disturbance{
		run: func() {
			began := time.Now()
			g.topic.delete()
			answered = time.Since(began)
			time.Sleep(checkpointWait) // the groups' tombstones are checkpointed later
		},
		confirm: func() string {
			if kept := g.countOffsets(askEvery); kept > 0 {
				fail("%d groups that were asked still have offsets on the deleted topic", kept)
			}
			return fmt.Sprintf("Answered in %s, and the offsets are gone", inSeconds(answered))
		},
	}
}

// exchange is one request, whose answer is kept to be read later.
type exchange struct {
	address       string
	frame, answer []byte
	took          time.Duration
}

func newExchange(b *broker, frame []byte) *exchange {
	return &exchange{address: b.address, frame: frame}
}

func (e *exchange) run() {
	c := dial(e.address)
	defer c.Close()
	began := time.Now()
	c.send(e.frame)
	e.answer = c.receive()
	e.took = time.Since(began)
}

func inSeconds(duration time.Duration) string { return fmt.Sprintf("%.2f s", duration.Seconds()) }
