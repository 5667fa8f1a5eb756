// Command bench measures effect-broker beside Apache Kafka, and prints the figures as Markdown.
package main

import (
	"fmt"
	"os"
	"os/signal"
	"syscall"
	"time"
)

// roleVariable makes this program serve as one of its own child processes.
const roleVariable = "BENCH_ROLE"

var began = time.Now()

func progress(format string, args ...any) {
	fmt.Fprintf(os.Stderr, "[%4.0f s] %s\n", time.Since(began).Seconds(), fmt.Sprintf(format, args...))
}

func main() {
	switch os.Getenv(roleVariable) {
	case "crowd":
		holdCrowd(os.Args[1], os.Args[2])
	case "healthy":
		serveAsHealthy(os.Args[1], os.Args[2])
	case "sink":
		serveSink(os.Args[1], os.Args[2])
	default:
		os.Exit(benchmark(readCommandLine(os.Args[1:])))
	}
}

// benchmark prints whatever was measured and leaves nothing behind, however the run ends.
func benchmark(chosen []workload) (exitCode int) {
	interrupted := make(chan os.Signal, 1)
	signal.Notify(interrupted, syscall.SIGINT, syscall.SIGTERM, syscall.SIGHUP)
	// A closed output, as under `| head`, must not end the run before it has cleaned up.
	signal.Notify(make(chan os.Signal, 1), syscall.SIGPIPE)
	finished := make(chan struct{})
	go func() {
		runAll(chosen)
		close(finished)
	}()

	select {
	case <-interrupted:
		exitCode = 130
	case <-finished:
		if len(failures.rows) > 0 {
			exitCode = 1
		}
	}
	text := results.markdown()
	releaseEverything()
	fmt.Print("\n" + describeRun() + text)
	return exitCode
}

// runAll goes on after a failure, so that one fault does not cost the whole run.
func runAll(chosen []workload) {
	var current stage
	for _, w := range chosen {
		progress("%s", w.name)
		if err := attempt(func() { w.run(w.name, &current) }); err != nil {
			results.add(failures, w.name, err.Error())
			current.clear()
		}
	}
	current.clear()
}
