package main

import (
	"fmt"
	"slices"
	"time"
)

const (
	answerP99     unit = "acknowledged, p99 ms"
	deliveryP99   unit = "delivered, p99 ms"
	statementRate unit = "SQL statements/s"
	objectRate    unit = "object requests/s"
	walRate       unit = "WAL MB/s"
	postgresCores unit = "PostgreSQL, % of a core"
	brokerCores   unit = "brokers, % of a core"

	fewPartitions, manyPartitions = 3, 300
	// countGrowthMax leaves room for noise, where a cost for each partition would multiply a count.
	countGrowthMax = 1.25
	// A cluster that falls behind sends fewer requests, which would pass for thrift.
	carriedShareMin = 0.8
)

var (
	clustered = &table{
		title: "Three brokers",
		note: fmt.Sprintf("The brokers, PostgreSQL, SeaweedFS and the load share this machine. Each request holds one batch, with `acks=all`, "+
			"and a consumer follows every partition. `steady` offers %s records of 1 KB a second, and times each from when it was due. "+
			"`full` keeps %d batches of 16 KB in flight to each broker. Counts are for the whole cluster. "+
			"Afterwards a new broker, with nothing in its cache, reads back all that was acknowledged.",
			whole(offeredRate), spreadConnections*spreadInFlight),
		columns: []string{"Batches in", "Load", "Partitions", "MB/s", "Acknowledged, p99 ms", "Delivered, p99 ms",
			"SQL statements/s", "Object requests/s", "WAL MB/s", "PostgreSQL, % of a core", "Brokers, % of a core"},
	}
	clusterCounts = &table{
		title:   "Requests to a cluster's storage",
		note:    "Under the same steady load, a hundred times the partitions should not take more requests.",
		columns: []string{"Batches in", "Count", fmt.Sprint(fewPartitions, " partitions"), fmt.Sprint(manyPartitions, " partitions"), "Ratio", "Goal", "Met"},
	}
)

func cluster() {
	s := startServers()
	defer s.kill()
	for _, hasStore := range []bool{false, true} {
		place, counts := "PostgreSQL", []unit{statementRate}
		if hasStore {
			place, counts = "Objects", []unit{statementRate, objectRate}
		}
		few, many := s.measure(place, hasStore, fewPartitions), s.measure(place, hasStore, manyPartitions)
		offeredMB := float64(offeredRate*len(oneKB.build())) / 1e6
		for _, u := range counts {
			ratio := many.median(u) / few.median(u)
			met := verdict(ratio <= countGrowthMax)
			if min(few.median(byteRate), many.median(byteRate)) < carriedShareMin*offeredMB {
				met = "**not judged**: the load was not carried"
			}
			results.add(clusterCounts, place, string(u), few.spread(u), many.spread(u), times(ratio),
				fmt.Sprintf("≤ %g×", countGrowthMax), met)
		}
	}
}

// measure reports both loads on a new cluster, and yields the rounds of the steady one.
func (s servers) measure(place string, hasStore bool, partitions int) series {
	site := s.newSite()
	settings := site.Database
	if hasStore {
		settings = slices.Concat(settings, site.Store)
	}
	var members []*member
	for nodeId := range clusterSize + 1 {
		members = append(members, newMember(nodeId, settings, site.Environment))
		defer members[nodeId].discard()
	}
	members, reader := members[:clusterSize], members[clusterSize]

	// The first leads everything until the others join, so topics are made as on one machine.
	members[0].start()
	records, batches := members[0].createTopic(partitions, oneKB), members[0].createTopic(partitions, batch16KB)
	together(clusterSize-1, func(index int) { members[1+index].start() })
	light, heavy := spreadOver(members, records), spreadOver(members, batches)

	run := func(load string, over *spread, write func(time.Duration) sample) series {
		round := func(duration time.Duration) sample { return s.metered(over, func() sample { return write(duration) }) }
		if !options.smoke {
			round(2 * time.Second)
		}
		rounds := repeat(options.round, round)
		cells := []string{place, "`" + load + "`", whole(partitions)}
		for _, u := range []unit{byteRate, answerP99, deliveryP99, statementRate, objectRate, walRate, postgresCores, brokerCores} {
			if _, isMeasured := rounds[0][u]; isMeasured {
				cells = append(cells, rounds.spread(u))
			} else {
				cells = append(cells, "")
			}
		}
		results.add(clustered, cells...)
		return rounds
	}
	steady := run("steady", light, light.steady)
	run("full", heavy, heavy.flatOut)

	together(clusterSize, func(index int) { members[index].terminate() })
	reader.start()
	for _, t := range []*topic{records, batches} {
		t.broker = reader.broker
		reader.awaitShare(t, 1)
		t.verify()
	}
	return steady
}

// metered adds to a round's figures what it cost. The dearest readings are taken outside the others.
func (s servers) metered(over *spread, round func() sample) sample {
	sum := func(of func(*member) float64) func() float64 {
		return func() (total float64) {
			for _, m := range over.members {
				total += of(m)
			}
			return total
		}
	}
	totals := []struct {
		unit unit
		read func() float64
	}{
		{walRate, func() float64 { return s.walBytes() / 1e6 }},
		{objectRate, sum(func(m *member) float64 { return m.counter("cluster_object_requests_total") })},
		{statementRate, sum(func(m *member) float64 { return m.counter("cluster_sql_statements_total") })},
		{postgresCores, func() float64 { return 100 * s.postgresCPUSeconds() }},
		{brokerCores, sum(func(m *member) float64 { return 100 * m.cpuSeconds() })},
		{byteRate, func() float64 { return float64(over.storedBytes()) / 1e6 }},
	}
	before := sample{}
	for _, total := range totals {
		before[total.unit] = total.read()
	}
	began := time.Now()
	figures := round()
	seconds := over.lastDelivery().Sub(began).Seconds()
	for _, total := range slices.Backward(totals) {
		figures[total.unit] = (total.read() - before[total.unit]) / seconds
	}
	return figures
}
