package main

import (
	"sync"
	"time"
)

const (
	// The kernel would otherwise hold megabytes on the client's side of each connection.
	nuisanceBufferBytes = 32 << 10
	// runawayMB is the growth at which the nuisance is called off, to spare the machine.
	runawayMB     = 3000
	watchInterval = 20 * time.Millisecond
)

// nuisance is a set of connections that misbehave in the same way. None of them ever reads.
type nuisance struct {
	connections int
	// behave may end by failing, since the broker is free to close the connection.
	behave func(c *client, index int)
}

// during keeps the nuisance up while work runs, and yields the broker's resident MB over that time,
// and how many of the connections it still held at the end.
func (n nuisance) during(b *broker, work func()) (memory []float64, held int) {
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

	b.settle()
	socketsBefore := b.openSockets()
	memory = append(memory, b.residentMB())
	for range n.connections {
		c := connect(b.address)
		clients = append(clients, c)
		must(c.SetDeadline(time.Time{}))
		must(c.SetReadBuffer(nuisanceBufferBytes))
		must(c.SetWriteBuffer(nuisanceBufferBytes))
	}
	for index, c := range clients {
		behaving.Go(func() { attempt(func() { n.behave(c, index) }) })
	}
	meanwhile(func() {
		time.Sleep(watchInterval)
		memory = append(memory, b.residentMB())
		if memory[len(memory)-1]-memory[0] > runawayMB {
			callOff()
			fail("resident memory grew by more than %d MB", runawayMB)
		}
	}, work)
	return memory, b.openSockets() - socketsBefore
}

// largeFetch stores enough in a new topic for any socket's buffers, and yields a request for all of it.
func largeFetch(b *broker) []byte {
	const bytes = 32 << 20
	t := b.createTopic(1, batch1MB)
	bulk(batch1MB).write(t, fillTimeMax, bytes)
	t.verify()
	return t.fetchFrame(0, 0, bytes, fetchWait)
}
