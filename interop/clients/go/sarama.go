package main

import (
	"context"
	"log"
	"time"

	"github.com/IBM/sarama"
)

type saramaClient struct{}

// Sarama picks its request versions from the Kafka release that it is told to expect.
func saramaConfig() *sarama.Config {
	config := sarama.NewConfig()
	config.Version = sarama.MaxVersion
	return config
}

func (saramaClient) produce(bootstrap, topic, codec string, records []record) {
	config := saramaConfig()
	check(config.Producer.Compression.UnmarshalText([]byte(codec)))
	config.Producer.Return.Successes = true
	config.Producer.Idempotent = true
	config.Producer.RequiredAcks = sarama.WaitForAll
	config.Net.MaxOpenRequests = 1
	producer := must(sarama.NewSyncProducer([]string{bootstrap}, config))
	var messages []*sarama.ProducerMessage
	for _, each := range records {
		messages = append(messages, &sarama.ProducerMessage{
			Topic: topic, Key: sarama.StringEncoder(each.key), Value: sarama.StringEncoder(each.value),
			Headers: []sarama.RecordHeader{{Key: []byte("origin"), Value: []byte("interop")}},
		})
	}
	check(producer.SendMessages(messages))
	check(producer.Close())
}

func (handler saramaClient) consume(ctx context.Context, bootstrap, group, _ string, topics []string) {
	config := saramaConfig()
	config.Consumer.Offsets.Initial = sarama.OffsetOldest
	config.Consumer.Offsets.AutoCommit.Interval = 500 * time.Millisecond
	config.Consumer.Group.Session.Timeout = 10 * time.Second
	config.Consumer.Group.Heartbeat.Interval = 500 * time.Millisecond
	consumer := must(sarama.NewConsumerGroup([]string{bootstrap}, group, config))
	for ctx.Err() == nil {
		if err := consumer.Consume(ctx, topics, handler); err != nil {
			log.Print(err)
			time.Sleep(200 * time.Millisecond)
		}
	}
	check(consumer.Close())
}

func (saramaClient) Setup(session sarama.ConsumerGroupSession) error {
	reportOwnership(session.Claims(), true)
	return nil
}

func (saramaClient) Cleanup(session sarama.ConsumerGroupSession) error {
	reportOwnership(session.Claims(), false)
	return nil
}

func (saramaClient) ConsumeClaim(session sarama.ConsumerGroupSession, claim sarama.ConsumerGroupClaim) error {
	for message := range claim.Messages() {
		reportRecord(message.Partition, message.Offset, message.Key, message.Value, message.Headers[0].Value)
		session.MarkMessage(message, "")
	}
	return nil
}
