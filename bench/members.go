package main

import (
	"fmt"
	"regexp"
	"slices"
	"strconv"

	"github.com/twmb/franz-go/pkg/kmsg"
)

const clusterSize = 3

// member is a broker of a cluster.
type member struct {
	*broker
	httpAddress string
	nodeId      int
}

func newMember(nodeId int, settings, environment []string) *member {
	http := freeAddress()
	own := []string{fmt.Sprint("node.id=", nodeId), fmt.Sprint("http.port=", http.Port)}
	m := &member{broker: newOurs(slices.Concat(settings, own)...), httpAddress: http.String(), nodeId: nodeId}
	m.environment = environment
	return m
}

// counter reads one of the broker's series that have no labels.
func (m *member) counter(name string) float64 {
	match := regexp.MustCompile(`(?m)^effect_broker_` + name + ` (\S+)$`).FindSubmatch(httpGet(m.httpAddress, "/metrics"))
	if match == nil {
		fail("/metrics has no %s", name)
	}
	return get(strconv.ParseFloat(string(match[1]), 64))
}

// awaitShare yields the topic's partitions that the member leads, once it serves its part among so many brokers.
func (m *member) awaitShare(t *topic, brokers int) (share []int) {
	count := len(t.acknowledged) / brokers
	c := connect(m.address)
	defer c.Close()
	m.await("a broker's share of the partitions", func() bool {
		answer := c.ask(&kmsg.MetadataRequest{Version: 4, Topics: []kmsg.MetadataRequestTopic{{Topic: &t.name}}})
		metadata := answer.(*kmsg.MetadataResponse)
		share = nil
		for _, partition := range metadata.Topics[0].Partitions {
			if int(partition.Leader) == m.nodeId {
				share = append(share, int(partition.Partition))
			}
		}
		return len(metadata.Brokers) == brokers && len(share) == count && !slices.ContainsFunc(share, func(partition int) bool {
			c.send(t.fetchFrame(partition, 0, 1, 0))
			return fetchedPartition(c.receive()).ErrorCode != 0
		})
	})
	return share
}
