package main

import (
	"fmt"
	"io"
	"net"
	"os"
	"path/filepath"
	"sync/atomic"
	"syscall"
	"time"
)

const copyChunkBytes = 1 << 20

var copyLimit = &table{
	title:   "The limit",
	note:    "A Go process reads four sockets and writes four files. It parses nothing, checks nothing and does not sync.",
	columns: []string{"Workload", "MB/s", "CPU µs/MB", "Resident MB"},
}

func serveSink(address, folder string) {
	listener := get(net.Listen("tcp", address))
	fmt.Println("ready")
	for {
		socket := get(listener.Accept())
		go func() {
			defer socket.Close()
			file := get(os.CreateTemp(folder, ""))
			defer file.Close()
			// The wrappers hide splice(2), which a broker cannot use because it must look at the bytes.
			get(io.CopyBuffer(struct{ io.Writer }{file}, struct{ io.Reader }{socket}, make([]byte, copyChunkBytes)))
		}()
	}
}

func plainCopy() {
	const connections = 4
	address, folder, chunk := freeAddress().String(), scratchFolder(), make([]byte, copyChunkBytes)
	defer os.RemoveAll(folder)
	sink := spawnRole("sink", address, folder)
	defer sink.kill()

	round := func(duration time.Duration) sample {
		syscall.Sync()
		var sent atomic.Int64
		meter := sink.meter()
		together(connections, func(int) {
			c := dial(address)
			defer c.Close()
			c.allow(duration)
			for time.Since(meter.since) < duration && sent.Load() < roundBytesMax {
				c.send(chunk)
				sent.Add(copyChunkBytes)
			}
			must(c.CloseWrite())
			get(io.ReadAll(c)) // the sink closes after its last write
		})
		figures := transferred(float64(sent.Load()), meter.read())
		figures[residentMB] = sink.residentMB()
		if stored := removeFiles(folder); stored != sent.Load() {
			fail("the copy stored %d bytes of %d", stored, sent.Load())
		}
		return figures
	}
	briefWarmUp.run("the copy", byteRate, round)
	rounds := repeat(options.round, round)
	results.add(copyLimit, "`copy`", rounds.spread(byteRate), rounds.spread(cpuPerMB), number(rounds.median(residentMB)))
}

func removeFiles(folder string) (bytes int64) {
	for _, file := range get(os.ReadDir(folder)) {
		bytes += get(file.Info()).Size()
		must(os.Remove(filepath.Join(folder, file.Name())))
	}
	return bytes
}
