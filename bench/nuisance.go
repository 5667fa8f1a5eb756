package main

import (
	"sync"
	"time"
)

const (
	// The kernel would otherwise hold megabytes on the client's side of each connection.
	nuisanceReadBytes, nuisanceWriteBytes = 64 << 10, 32 << 10
	// A connection with this much unread was given real answers, and not a short refusal.
	backedUpBytes = 16 << 10
	// runawayMB is the growth at which the nuisance is called off, to spare the machine.
	runawayMB     = 3000
	watchInterval = 20 * time.Millisecond
)

// nuisance is a set of connections that misbehave in the same way. None of them ever reads.
type nuisance struct {
	connections int
	// opening is sent by each connection before the next one is made.
	opening []byte
	// behave, if there is one, starts once all are connected. It may end by failing, since the broker is free to close the connection.
	behave func(c *client, index int)
}

// toll is what a nuisance did to the broker.
type toll struct {
	memory []float64 // resident MB, over time
	// At the end: the connections that the broker still held, and those whose answers had piled up.
	held, backedUp int
}

// during keeps the nuisance up while work runs.
func (n nuisance) during(b *broker, work func()) toll {
	var clients []*client
	var behaving sync.WaitGroup
	callOff := func() {
		for _, c := range clients {
			c.SetLinger(0) // drops what is unsent, rather than leaving it to the kernel
			c.Close()
		}
		behaving.Wait()
	}
	defer callOff()

	socketsBefore := b.openSockets()
	memory := []float64{b.residentMB()}
	for range n.connections {
		c := connect(b.address)
		clients = append(clients, c)
		must(c.SetDeadline(time.Time{}))
		must(c.SetReadBuffer(nuisanceReadBytes))
		must(c.SetWriteBuffer(nuisanceWriteBytes))
		c.send(n.opening)
	}
	for index, c := range clients {
		if n.behave != nil {
			behaving.Go(func() { attempt(func() { n.behave(c, index) }) })
		}
	}
	meanwhile(func() {
		time.Sleep(watchInterval)
		memory = append(memory, b.residentMB())
		if memory[len(memory)-1]-memory[0] > runawayMB {
			callOff()
			fail("resident memory grew by more than %d MB", runawayMB)
		}
	}, work)
	taken := toll{memory: memory, held: b.openSockets() - socketsBefore}
	for _, c := range clients {
		if c.unreadBytes() >= backedUpBytes {
			taken.backedUp++
		}
	}
	return taken
}

// largeFetch stores enough in a new topic for any socket's buffers, and yields a request for all of it.
func largeFetch(b *broker) []byte {
	const bytes = 16 << 20
	t := b.createTopic(1, batch1MB)
	bulk(batch1MB).write(t, fillTimeMax, bytes+int64(len(t.batch)))
	t.verify()
	return t.fetchFrame(0, 0, bytes, fetchWait)
}
