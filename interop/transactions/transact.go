// The story that clients.test.ts describes. It is built with the module in ../clients/go.
package main

import (
	"context"
	"errors"
	"fmt"
	"log"
	"os"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
)

var ctx = context.Background()

func check(err error) {
	if err != nil {
		log.Fatal(err)
	}
}

func must[T any](value T, err error) T {
	check(err)
	return value
}

func main() {
	seeds, name := kgo.SeedBrokers(os.Args[1]), os.Args[2]
	writing := []kgo.Opt{seeds, kgo.TransactionalID(name), kgo.DefaultProduceTopic(name)}
	reading := []kgo.Opt{seeds, kgo.ConsumeTopics(name), kgo.FetchIsolationLevel(kgo.ReadCommitted())}
	begin := func(client *kgo.Client, value string) {
		check(client.BeginTransaction())
		check(client.ProduceSync(ctx, kgo.StringRecord(value)).FirstErr())
	}

	first := must(kgo.NewClient(writing...))
	begin(first, "committed")
	check(first.EndTransaction(ctx, kgo.TryCommit))

	// This client puts offsets in a transaction only for a member of the group, and only those of what it has read.
	member := must(kgo.NewGroupTransactSession(append(reading, kgo.ConsumerGroup(name), kgo.TransactionalID(name+"-member"))...))
	check(member.PollFetches(ctx).Err())
	check(member.Begin())
	must(member.End(ctx, kgo.TryCommit))
	member.Close()

	begin(first, "aborted")
	check(first.EndTransaction(ctx, kgo.TryAbort))

	begin(first, "zombie")
	second := must(kgo.NewClient(writing...))
	begin(second, "last")
	if err := first.EndTransaction(ctx, kgo.TryCommit); errors.Is(err, kerr.ProducerFenced) {
		fmt.Println("fenced")
	} else {
		fmt.Println(err)
	}
	check(second.EndTransaction(ctx, kgo.TryCommit))

	resumed := must(kgo.NewClient(append(reading, kgo.ConsumerGroup(name), kgo.DisableAutoCommit())...))
	check(resumed.PollFetches(ctx).Err())
	fmt.Println("offset", resumed.CommittedOffsets()[name][0].Offset)

	reader := must(kgo.NewClient(reading...))
	for value := ""; value != "last"; {
		reader.PollFetches(ctx).EachRecord(func(record *kgo.Record) {
			value = string(record.Value)
			fmt.Println("read", value)
		})
	}
}
