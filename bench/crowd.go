package main

import (
	"fmt"
	"strconv"
	"time"
)

const crowdSize = 15_000

// gatherCrowd opens idle connections from a child process, since two crowds would exceed one process's
// limit on open files. The child exits if it loses a connection, and when the broker goes.
func gatherCrowd(b *broker, size int) *process {
	return spawnRole("crowd", b.address, strconv.Itoa(size))
}

func expectStillThere(crowd *process) {
	if isClosed(crowd.exited) {
		fail("the broker dropped an idle connection: %s", crowd.epitaph())
	}
}

func holdCrowd(address, size string) {
	const diallers = 10 // well inside Kafka's listen backlog
	count := get(strconv.Atoi(size))
	lost := make(chan error)
	together(diallers, func(dialler int) {
		for index := dialler; index < count; index += diallers {
			socket := connect(address).TCPConn
			must(socket.SetKeepAlive(false))
			must(socket.SetDeadline(time.Time{}))
			go func() {
				_, err := socket.Read(make([]byte, 1))
				lost <- err
			}()
		}
	})
	fmt.Println("ready")
	fmt.Println(<-lost)
}

func crowd(b *broker) trial {
	idle := gatherCrowd(b, crowdSize)
	beside := delivery(acksLeader)(b)
	return trial{round: beside.round, finish: func() {
		expectStillThere(idle)
		beside.finish()
	}}
}
