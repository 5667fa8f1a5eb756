package main

import (
	"os"
	"path/filepath"
	"slices"
	"strconv"

	"github.com/twmb/franz-go/pkg/kmsg"
)

// projectFolder is relative to bench/, where `go -C` runs this program.
const projectFolder = ".."

func ourProgram() string { return filepath.Join(options.build, "dist", "main.js") }

// broker is a data folder and the command that serves it. It has a process once it has been started.
type broker struct {
	*process
	name, address, folder string
	argv, environment     []string
	warmUp                warmUpPlan
}

func newOurs(settings ...string) *broker {
	address := freeAddress()
	b := &broker{name: "effect-broker", address: address.String(), folder: scratchFolder(), warmUp: briefWarmUp}
	b.argv = []string{"node", ourProgram(), "--port", strconv.Itoa(address.Port), "--data-dir", b.dataFolder()}
	for _, setting := range slices.Concat(settings, options.overrides) {
		b.argv = append(b.argv, "--override", setting)
	}
	return b
}

// withOurs gives work a broker that has just started.
func withOurs(settings []string, work func(*broker)) {
	b := newOurs(settings...)
	defer b.discard()
	b.start()
	work(b)
}

func (b *broker) dataFolder() string { return filepath.Join(b.folder, "data") }

// start returns once the broker names itself in Metadata.
func (b *broker) start() {
	b.process = spawn(b.argv, b.environment...)
	b.await(b.name+" to start", func() (listed bool) {
		attempt(func() {
			nodes := b.ask(&kmsg.MetadataRequest{Version: 4, Topics: []kmsg.MetadataRequestTopic{}})
			listed = len(nodes.(*kmsg.MetadataResponse).Brokers) > 0
		})
		return listed
	})
}

// ask makes one request on a connection of its own.
func (b *broker) ask(request kmsg.Request) kmsg.Response {
	c := dial(b.address)
	defer c.Close()
	return c.ask(request)
}

func (b *broker) discard() {
	if b.process != nil {
		b.kill()
		if b.diedUnasked {
			results.add(failures, b.name, "ended by itself with "+b.epitaph())
		}
	}
	os.RemoveAll(b.folder)
}
