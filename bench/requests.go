package main

import (
	"encoding/binary"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"
)

const (
	produceVersion = 7
	fetchVersion   = 11
	fetchBytes     = 1 << 20
	fetchWait      = 5 * time.Second
)

func expectNoError(api string, code int16) {
	if code != 0 {
		fail("%s was answered with error %d", api, code)
	}
}

func (t *topic) produceFrame(partition int, acks int16) []byte {
	return t.produceFrameFor([]int{partition}, acks)
}

func (t *topic) produceFrameFor(partitions []int, acks int16) []byte {
	data := kmsg.ProduceRequestTopic{Topic: t.name}
	for _, partition := range partitions {
		data.Partitions = append(data.Partitions, kmsg.ProduceRequestTopicPartition{Partition: int32(partition), Records: t.batch})
	}
	return encode(&kmsg.ProduceRequest{Version: produceVersion, Acks: acks, TimeoutMillis: 30_000, Topics: []kmsg.ProduceRequestTopic{data}})
}

// firstPartitionError reads a Produce response without allocating. The code follows the count of topics,
// the topic's name, the count of partitions and the partition's index.
func firstPartitionError(body []byte) int16 {
	nameBytes := int(binary.BigEndian.Uint16(body[4:]))
	return int16(binary.BigEndian.Uint16(body[4+2+nameBytes+4+4:]))
}

func expectAcknowledged(body []byte) { expectNoError("Produce", firstPartitionError(body)) }

func (t *topic) fetchFrame(partition int, offset int64, maxBytes int32, wait time.Duration) []byte {
	wanted := kmsg.NewFetchRequestTopicPartition()
	wanted.Partition, wanted.FetchOffset, wanted.PartitionMaxBytes = int32(partition), offset, maxBytes
	request := kmsg.NewFetchRequest()
	request.Version, request.MinBytes, request.MaxWaitMillis = fetchVersion, 1, int32(wait.Milliseconds())
	request.Topics = []kmsg.FetchRequestTopic{{Topic: t.name, Partitions: []kmsg.FetchRequestTopicPartition{wanted}}}
	return encode(&request)
}

func fetchedPartition(body []byte) kmsg.FetchResponseTopicPartition {
	response := decode(&kmsg.FetchResponse{Version: fetchVersion}, body)
	expectNoError("Fetch", response.ErrorCode)
	return response.Topics[0].Partitions[0]
}

func fetchedRecords(body []byte) []byte {
	partition := fetchedPartition(body)
	expectNoError("Fetch", partition.ErrorCode)
	return partition.RecordBatches
}
