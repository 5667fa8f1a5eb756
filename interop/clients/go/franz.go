package main

import (
	"context"
	"log"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
)

type franz struct{}

func (franz) produce(bootstrap, topic, codec string, records []record) {
	codecs := map[string]kgo.CompressionCodec{
		"none": kgo.NoCompression(), "gzip": kgo.GzipCompression(), "snappy": kgo.SnappyCompression(),
		"lz4": kgo.Lz4Compression(), "zstd": kgo.ZstdCompression(),
	}
	client := must(kgo.NewClient(
		kgo.SeedBrokers(bootstrap), kgo.DefaultProduceTopic(topic), kgo.ProducerBatchCompression(codecs[codec])))
	defer client.Close()
	var batch []*kgo.Record
	for _, each := range records {
		record := kgo.KeyStringRecord(each.key, each.value)
		record.Headers = []kgo.RecordHeader{{Key: "origin", Value: []byte("interop")}}
		batch = append(batch, record)
	}
	check(client.ProduceSync(context.Background(), batch...).FirstErr())
}

func (franz) consume(ctx context.Context, bootstrap, group, protocol string, topics []string) {
	balancer, clientContext := kgo.CooperativeStickyBalancer(), context.Background()
	switch protocol {
	case "eager":
		balancer = kgo.RangeBalancer()
	case "kip848":
		clientContext = context.WithValue(clientContext, "opt_in_kafka_next_gen_balancer_beta", true)
	}
	report := func(owns bool) func(context.Context, *kgo.Client, map[string][]int32) {
		return func(_ context.Context, _ *kgo.Client, changed map[string][]int32) { reportOwnership(changed, owns) }
	}
	client := must(kgo.NewClient(
		kgo.SeedBrokers(bootstrap), kgo.WithContext(clientContext),
		kgo.ConsumerGroup(group), kgo.ConsumeTopics(topics...), kgo.Balancers(balancer),
		kgo.SessionTimeout(10*time.Second), kgo.HeartbeatInterval(500*time.Millisecond),
		kgo.AutoCommitInterval(500*time.Millisecond), kgo.FetchMaxWait(500*time.Millisecond),
		kgo.OnPartitionsAssigned(report(true)), kgo.OnPartitionsRevoked(report(false)), kgo.OnPartitionsLost(report(false)),
	))
	defer client.Close()
	for ctx.Err() == nil {
		fetches := client.PollFetches(ctx)
		fetches.EachError(func(_ string, _ int32, err error) { log.Print(err) })
		fetches.EachRecord(func(r *kgo.Record) { reportRecord(r.Partition, r.Offset, r.Key, r.Value, r.Headers[0].Value) })
	}
}
