package main

import (
	"encoding/json"
	"fmt"
	"path/filepath"
	"strings"
)

var inTests = &table{
	title:   "Inside a test",
	note:    "Each round is a new process, which loads its modules and then uses 21 brokers in turn. The first also pays for compiling the broker's code and the client's.",
	columns: []string{"Workload", "Loading ms", "First broker ms", "Later brokers ms", "Goal ms", "Met by the first", "Met later"},
}

func embedded() {
	timeEmbedded("layerTest", "`Broker.layerTest`, until it is ready", 50)
	timeEmbedded("startBroker", "`startBroker`, a KafkaJS write, a read in a group, and closing", 250)
}

func timeEmbedded(entry, about string, goalMs float64) {
	var loading, first, later series
	for range options.rounds {
		child := spawn([]string{"node", filepath.Join(options.build, "bench", "embedded.mjs"), entry})
		<-child.exited
		lines := strings.Split(strings.TrimSpace(child.output.String()), "\n")
		var timed struct {
			LoadMs   float64
			RoundsMs []float64
		}
		if !child.command.ProcessState.Success() || json.Unmarshal([]byte(lines[len(lines)-1]), &timed) != nil {
			fail("%s: %s", entry, child.epitaph())
		}
		loading = append(loading, sample{milliseconds: timed.LoadMs})
		first = append(first, sample{milliseconds: timed.RoundsMs[0]})
		later = append(later, sample{milliseconds: quantile(timed.RoundsMs[1:], 0.5)})
	}
	results.add(inTests, about, loading.spread(milliseconds), first.spread(milliseconds), later.spread(milliseconds),
		fmt.Sprint(goalMs), verdict(first.median(milliseconds) < goalMs), verdict(later.median(milliseconds) < goalMs))
}
